//! Writes Lua values in any serde format.

use std::rc::Rc;

use serde::ser::{Error as _, SerializeMap, SerializeSeq};
use serde::{Serialize, Serializer};

use super::DeserializeOptions;
use super::walk::{Shape, Walk};
use crate::api::{Error, LuaString, Table, Value};

struct Part<'a>(&'a Value, &'a Rc<Walk>);

impl Serialize for Part<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self(value, walk) = *self;
        let fail = |error| match error {
            Error::DeserializeError(message) => S::Error::custom(message),
            other => S::Error::custom(other),
        };
        let entries = &mut match value {
            Value::Boolean(boolean) => return serializer.serialize_bool(*boolean),
            Value::Integer(integer) => return serializer.serialize_i64(*integer),
            Value::Number(number) => return serializer.serialize_f64(*number),
            Value::String(string) => return string.serialize(serializer),
            Value::Table(table) => walk.open(table, Shape::Any).map_err(fail)?,
            _ if value.is_nil() || value.is_null() => return serializer.serialize_unit(),
            other => return Err(fail(walk.refuse(other.type_name(), "is of a type that serde lacks"))),
        };
        if entries.is_sequence {
            let mut sequence = serializer.serialize_seq(Some(entries.len()))?;
            entries.try_for_each(|(_, item)| sequence.serialize_element(&Part(&item, walk)))?;
            sequence.end()
        } else {
            let mut map = serializer.serialize_map(Some(entries.len()))?;
            entries
                .try_for_each(|(key, value)| map.serialize_entry(&Part(&key, walk), &Part(&value, walk)))?;
            map.end()
        }
    }
}

/// Tables are read as by a [`Deserializer`](super::Deserializer) with the default options.
impl Serialize for Value {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Part(self, &Walk::new(DeserializeOptions::new())).serialize(serializer)
    }
}

impl Serialize for Table {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Value::Table(self.clone()).serialize(serializer)
    }
}

/// Text if it is UTF-8, and bytes otherwise.
impl Serialize for LuaString {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match str::from_utf8(self.as_bytes()) {
            Ok(text) => serializer.serialize_str(text),
            Err(_) => serializer.serialize_bytes(self.as_bytes()),
        }
    }
}

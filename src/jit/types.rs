//! Sets of types: what a value may be, or has been seen to be.

use std::ops::{BitAnd, BitOr, BitOrAssign, Sub};

use crate::heap::{Tag, Value};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Types(u16);

impl Types {
    pub const NONE: Self = Self(0);
    pub const NIL: Self = Self(1);
    pub const FALSE: Self = Self(2);
    pub const TRUE: Self = Self(4);
    /// A whole number other than -0. Seen ones fit an `i32`; proven ones are within `INTEGER_BOUND`.
    pub const INTEGER: Self = Self(8);
    pub const FLOAT: Self = Self(16);
    pub const STRING: Self = Self(32);
    pub const TABLE: Self = Self(64);
    pub const CLOSURE: Self = Self(128);
    pub const NATIVE: Self = Self(256);
    pub const LIGHT: Self = Self(512);
    /// Userdata, threads, and light userdata that is boxed.
    pub const OTHER: Self = Self(1024);
    /// The position of a loop over `next`, and of one over `ipairs`.
    pub const POSITION: Self = Self(2048);
    pub const INDEX: Self = Self(4096);

    pub const ANY: Self = Self(8191);
    pub const NUMBER: Self = Self(Self::INTEGER.0 | Self::FLOAT.0);
    pub const FALSY: Self = Self(Self::NIL.0 | Self::FALSE.0);
    pub const FUNCTION: Self = Self(Self::CLOSURE.0 | Self::NATIVE.0);
    pub const OBJECT: Self = Self(Self::STRING.0 | Self::TABLE.0 | Self::FUNCTION.0 | Self::OTHER.0);

    const BY_TAG: [(Tag, Self); 6] = [
        (Tag::LightUserdata, Self::LIGHT),
        (Tag::String, Self::STRING),
        (Tag::Table, Self::TABLE),
        (Tag::Closure, Self::CLOSURE),
        (Tag::Native, Self::NATIVE),
        (Tag::Other, Self::OTHER),
    ];

    #[inline]
    pub fn of(value: Value) -> Self {
        if value.is_number() {
            let is_integer = value.as_int32().is_some_and(|integer| Value::from(integer) == value);
            return if is_integer { Self::INTEGER } else { Self::FLOAT };
        }
        match value {
            Value::NIL => Self::NIL,
            Value::FALSE => Self::FALSE,
            Value::TRUE => Self::TRUE,
            _ => Self::BY_TAG
                .get((value.bits() >> 48) as usize - Tag::LightUserdata as usize)
                .map_or(Self::ANY, |it| it.1),
        }
    }

    pub fn of_tag(tag: Tag) -> Self {
        Self::BY_TAG[tag as usize - Tag::LightUserdata as usize].1
    }

    /// The tag that all these values have, if they have one.
    pub fn tag(self) -> Option<Tag> {
        Self::BY_TAG.iter().find(|(_, types)| *types == self).map(|(tag, _)| *tag)
    }

    /// Whether the set is not empty, and lies within `other`.
    pub fn is(self, other: Self) -> bool {
        self != Self::NONE && self & other == self
    }

    pub fn may_be(self, other: Self) -> bool {
        self & other != Self::NONE
    }
}

pub const INTEGER_BOUND: i64 = 1 << 32;

impl BitOr for Types {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl BitOrAssign for Types {
    fn bitor_assign(&mut self, other: Self) {
        self.0 |= other.0;
    }
}

impl BitAnd for Types {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

impl Sub for Types {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }
}

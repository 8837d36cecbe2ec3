//! The keys that have a meaning in a metatable.

macro_rules! metamethods {
    ($($variant:ident = $name:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[repr(u8)]
        pub enum Metamethod { $($variant,)* }

        impl Metamethod {
            pub const NAMES: &[&str] = &[$($name,)*];
        }
    };
}

metamethods! {
    Index = "__index",
    NewIndex = "__newindex",
    Gc = "__gc",
    Mode = "__mode",
    Equal = "__eq",
    Add = "__add",
    Subtract = "__sub",
    Multiply = "__mul",
    Divide = "__div",
    Modulo = "__mod",
    Power = "__pow",
    Negate = "__unm",
    Length = "__len",
    Less = "__lt",
    AtMost = "__le",
    Concat = "__concat",
    Call = "__call",
    Metatable = "__metatable",
    ToString = "__tostring",
}

impl Metamethod {
    pub const COUNT: usize = Self::NAMES.len();

    /// This metamethod's bit in a layout. Bit 0 stands for every other string.
    #[inline(always)]
    pub const fn bit(self) -> u32 {
        2 << self as u32
    }
}

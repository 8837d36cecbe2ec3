//! The kinds of token, and how the fixed ones are spelled.

use std::ops::Range;

/// A range of byte offsets in the source.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Span {
    pub start: u32,
    pub end: u32,
}

impl Span {
    #[inline]
    pub fn range(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Token {
    pub kind: TokenKind,
    pub span: Span,
    /// The value of a `Number`.
    pub number: f64,
}

macro_rules! token_kinds {
    (
        keywords { $($keyword:ident $word:literal)* }
        others { $($(#[$documentation:meta])* $other:ident $text:literal)* }
        faults { $($fault:ident $message:literal)* }
    ) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum TokenKind { $($keyword,)* $($(#[$documentation])* $other,)* $($fault,)* }

        const KEYWORDS: &[TokenKind] = &[$(TokenKind::$keyword,)*];

        impl TokenKind {
            /// How messages name this kind. For a fault, the message itself.
            pub const fn text(self) -> &'static str {
                match self {
                    $(Self::$keyword => $word,)* $(Self::$other => $text,)* $(Self::$fault => $message,)*
                }
            }

            /// Whether this is a malformed token, which no rule of the grammar accepts.
            pub fn is_fault(self) -> bool {
                matches!(self, $(Self::$fault)|*)
            }
        }
    };
}

token_kinds! {
    keywords {
        And "and" Break "break" Do "do" Else "else" ElseIf "elseif" End "end" False "false" For "for"
        Function "function" If "if" In "in" Local "local" Nil "nil" Not "not" Or "or" Repeat "repeat"
        Return "return" Then "then" True "true" Until "until" While "while"
    }
    others {
        Plus "+" Minus "-" Star "*" Slash "/" Percent "%" Caret "^" Hash "#" Concat ".."
        Equal "==" NotEqual "~=" Less "<" AtMost "<=" Greater ">" AtLeast ">=" Assign "="
        OpenParenthesis "(" CloseParenthesis ")" OpenBrace "{" CloseBrace "}" OpenBracket "["
        CloseBracket "]" Semicolon ";" Colon ":" DoubleColon "::" Comma "," Dot "." Ellipsis "..."
        Name "<name>"
        Number "<number>"
        /// A quoted string without escapes.
        PlainString "<string>"
        EscapedString "<string>"
        LongString "<string>"
        /// A byte that starts no token.
        Stray "<symbol>"
        /// White space, or the byte order mark.
        Space "<space>"
        Comment "<comment>"
        EndOfInput "<eof>"
    }
    faults {
        MalformedNumber "malformed number"
        StringCutByLine "unfinished string"
        StringCutByEnd "unfinished string"
        EscapeTooLarge "escape sequence too large"
        UnfinishedLongString "unfinished long string"
        UnfinishedLongComment "unfinished long comment"
        InvalidDelimiter "invalid long string delimiter"
        NestedLongBracket "nesting of [[...]] is deprecated"
    }
}

/// Where a word of up to eight bytes, packed little-endian, sits in [`KEYWORD_SLOTS`].
const fn keyword_slot(word: u64) -> usize {
    (word.wrapping_mul(0x4BE0_3DB0_DC25_74BD) >> 58) as usize
}

static KEYWORD_SLOTS: [(u64, TokenKind); 64] = {
    let mut slots = [(0, TokenKind::Name); 64];
    let mut index = 0;
    while index < KEYWORDS.len() {
        let word = pack(KEYWORDS[index].text().as_bytes());
        assert!(slots[keyword_slot(word)].0 == 0, "two keywords share a slot");
        slots[keyword_slot(word)] = (word, KEYWORDS[index]);
        index += 1;
    }
    slots
};

const fn pack(mut bytes: &[u8]) -> u64 {
    let mut word = 0;
    while let [rest @ .., last] = bytes {
        word = word << 8 | *last as u64;
        bytes = rest;
    }
    word
}

impl TokenKind {
    /// The keyword that the first `length` bytes of `text` spell, or `Name`. `length` is not zero.
    #[inline(always)]
    pub(super) fn of_word(text: &[u8], length: usize) -> Self {
        let word = match text.first_chunk() {
            _ if length > 8 => return Self::Name,
            Some(&bytes) => u64::from_le_bytes(bytes) & u64::MAX >> (64 - 8 * length),
            None => pack(&text[..length]),
        };
        let (keyword, kind) = KEYWORD_SLOTS[keyword_slot(word)];
        if keyword == word { kind } else { Self::Name }
    }
}

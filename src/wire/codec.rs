//! How the messages of every native layer are encoded, so that a later release can add to them.
//!
//! A message is MessagePack. A struct is an array of its fields, and an enum is a map from the
//! variant's name to its contents, or the name alone. The reader skips what it does not know:
//!
//! - fields after the last of a struct, so a new field goes at the end, with `#[serde(default)]`;
//! - further entries in an enum's map, and any contents of a variant that has none;
//! - bytes after the message, and in a batch each message that it cannot read.

use rmp::Marker;
use rmp::decode;
use serde::de::value::{BorrowedStrDeserializer, Error};
use serde::de::{self, DeserializeSeed, Deserializer, Error as _, Visitor};
use serde::{Deserialize, Serialize};

/// No message is nested nearly as deeply. The limit keeps a peer from overflowing the stack.
const MAX_DEPTH: u8 = 32;

pub(crate) fn append(out: &mut Vec<u8>, message: &impl Serialize) {
    rmp_serde::encode::write(out, message).expect("a Vec takes any write");
}

pub(crate) fn encode(message: &impl Serialize) -> Vec<u8> {
    let mut out = Vec::with_capacity(128);
    append(&mut out, message);
    out
}

pub(crate) fn decode<'a, T: Deserialize<'a>>(mut bytes: &'a [u8]) -> Option<T> {
    take(&mut bytes)
}

/// Reads one message off the front. If that fails, `bytes` is as it was.
pub(crate) fn take<'a, T: Deserialize<'a>>(bytes: &mut &'a [u8]) -> Option<T> {
    let mut reader = Reader { bytes, depth: 0 };
    let message = T::deserialize(&mut reader).ok()?;
    *bytes = reader.bytes;
    Some(message)
}

/// Reads messages that follow one another, without those of unknown kinds. `None` if the bytes are
/// not whole MessagePack values.
pub(crate) fn decode_batch<'a, T: Deserialize<'a>>(mut bytes: &'a [u8]) -> Option<Vec<T>> {
    let mut messages = Vec::new();
    while !bytes.is_empty() {
        match take(&mut bytes) {
            Some(message) => messages.push(message),
            None => bytes = skip(bytes)?,
        }
    }
    Some(messages)
}

/// The bytes after the first value. `None` if that is not whole.
pub(crate) fn skip(mut bytes: &[u8]) -> Option<&[u8]> {
    use Marker::*;
    let mut values_left = 1u64;
    while values_left > 0 {
        let marker = Marker::from_u8(*bytes.split_off_first()?);
        let mut length = |width| big_endian(&mut bytes, width);
        let (size, values) = match marker {
            FixPos(_) | FixNeg(_) | Null | True | False => (0, 0),
            U8 | I8 => (1, 0),
            U16 | I16 | FixExt1 => (2, 0),
            FixExt2 => (3, 0),
            U32 | I32 | F32 => (4, 0),
            FixExt4 => (5, 0),
            U64 | I64 | F64 => (8, 0),
            FixExt8 => (9, 0),
            FixExt16 => (17, 0),
            FixStr(size) => (size.into(), 0),
            Str8 | Bin8 => (length(1)?, 0),
            Str16 | Bin16 => (length(2)?, 0),
            Str32 | Bin32 => (length(4)?, 0),
            Ext8 => (length(1)? + 1, 0),
            Ext16 => (length(2)? + 1, 0),
            Ext32 => (length(4)? + 1, 0),
            FixArray(count) => (0, count.into()),
            Array16 => (0, length(2)?),
            Array32 => (0, length(4)?),
            FixMap(count) => (0, 2 * u64::from(count)),
            Map16 => (0, 2 * length(2)?),
            Map32 => (0, 2 * length(4)?),
            Reserved => return None,
        };
        bytes = bytes.get(usize::try_from(size).ok()?..)?;
        values_left = (values_left - 1).checked_add(values)?;
    }
    Some(bytes)
}

#[inline(always)]
fn big_endian(bytes: &mut &[u8], width: usize) -> Option<u64> {
    let mut wide = [0; 8];
    wide[8 - width..].copy_from_slice(bytes.split_off(..width)?);
    Some(u64::from_be_bytes(wide))
}

/// Unlike `rmp_serde`'s reader, it takes an array that is longer than its struct.
struct Reader<'a> {
    bytes: &'a [u8],
    depth: u8,
}

/// The rest of an array, or the keys and values of a map in turn.
struct Items<'r, 'a> {
    reader: &'r mut Reader<'a>,
    left: u64,
}

fn malformed<E>(_: E) -> Error {
    Error::custom("malformed")
}

impl<'a> Reader<'a> {
    fn peek(&self) -> Result<Marker, Error> {
        self.bytes.first().map(|&byte| Marker::from_u8(byte)).ok_or(()).map_err(malformed)
    }

    fn take(&mut self, size: u32) -> Result<&'a [u8], Error> {
        self.bytes.split_off(..size as usize).ok_or(()).map_err(malformed)
    }

    /// Reads an unsigned number, if that is next. Most values are, so this is kept inline.
    #[inline(always)]
    fn unsigned(&mut self) -> Option<u64> {
        let (&marker, mut rest) = self.bytes.split_first()?;
        let number = match Marker::from_u8(marker) {
            Marker::FixPos(small) => small.into(),
            Marker::U8 => big_endian(&mut rest, 1)?,
            Marker::U16 => big_endian(&mut rest, 2)?,
            Marker::U32 => big_endian(&mut rest, 4)?,
            Marker::U64 => big_endian(&mut rest, 8)?,
            _ => return None,
        };
        self.bytes = rest;
        Some(number)
    }

    fn text(&mut self) -> Result<&'a str, Error> {
        let size = decode::read_str_len(&mut self.bytes).map_err(malformed)?;
        str::from_utf8(self.take(size)?).map_err(malformed)
    }

    /// Lets `visit` read as many of `count` values as it knows, and skips the others.
    fn items<T>(
        &mut self,
        count: u64,
        visit: impl FnOnce(&mut Items<'_, 'a>) -> Result<T, Error>,
    ) -> Result<T, Error> {
        self.depth =
            (self.depth < MAX_DEPTH).then_some(self.depth + 1).ok_or(()).map_err(malformed)?;
        let mut items = Items { reader: self, left: count };
        let value = visit(&mut items)?;
        for _ in 0..items.left {
            self.bytes = skip(self.bytes).ok_or(()).map_err(malformed)?;
        }
        self.depth -= 1;
        Ok(value)
    }
}

impl<'a> Deserializer<'a> for &mut Reader<'a> {
    type Error = Error;

    fn is_human_readable(&self) -> bool {
        false
    }

    fn deserialize_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        use Marker::*;
        let (marker, bytes) = (self.peek()?, &mut self.bytes);
        match marker {
            FixPos(_) | U8 | U16 | U32 | U64 => {
                visitor.visit_u64(self.unsigned().ok_or(()).map_err(malformed)?)
            }
            FixNeg(_) | I8 | I16 | I32 | I64 => {
                visitor.visit_i64(decode::read_int(bytes).map_err(malformed)?)
            }
            Null => self.take(1).and_then(|_| visitor.visit_unit()),
            True | False => self.take(1).and_then(|_| visitor.visit_bool(marker == True)),
            F32 => visitor.visit_f32(decode::read_f32(bytes).map_err(malformed)?),
            F64 => visitor.visit_f64(decode::read_f64(bytes).map_err(malformed)?),
            FixStr(_) | Str8 | Str16 | Str32 => visitor.visit_borrowed_str(self.text()?),
            Bin8 | Bin16 | Bin32 => {
                let size = decode::read_bin_len(bytes).map_err(malformed)?;
                visitor.visit_borrowed_bytes(self.take(size)?)
            }
            FixArray(_) | Array16 | Array32 => {
                let count = decode::read_array_len(bytes).map_err(malformed)?;
                self.items(count.into(), |items| visitor.visit_seq(items))
            }
            FixMap(_) | Map16 | Map32 => {
                let count = decode::read_map_len(bytes).map_err(malformed)?;
                self.items(2 * u64::from(count), |items| visitor.visit_map(items))
            }
            // An extension, which can only be skipped.
            _ => {
                let size = decode::read_ext_meta(bytes).map_err(malformed)?.size;
                self.take(size).and_then(|_| visitor.visit_unit())
            }
        }
    }

    fn deserialize_option<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.peek()? {
            Marker::Null => self.take(1).and_then(|_| visitor.visit_none()),
            _ => visitor.visit_some(self),
        }
    }

    #[inline]
    fn deserialize_u64<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.unsigned() {
            Some(number) => visitor.visit_u64(number),
            None => self.deserialize_any(visitor),
        }
    }

    #[inline]
    fn deserialize_u32<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_u64(visitor)
    }

    #[inline]
    fn deserialize_u8<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_u64(visitor)
    }

    /// MessagePack has no such integer, so `rmp_serde` writes its 16 bytes.
    fn deserialize_u128<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_u128(u128::from_be_bytes(serde_bytes::deserialize(self)?))
    }

    fn deserialize_newtype_struct<V: Visitor<'a>>(
        self,
        _: &'static str,
        visitor: V,
    ) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'a>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        if let Marker::FixStr(_) = self.peek()? {
            return visitor.visit_enum(BorrowedStrDeserializer::new(self.text()?));
        }
        let count = decode::read_map_len(&mut self.bytes).map_err(malformed)?;
        self.items(2 * u64::from(count), |items| visitor.visit_enum(items))
    }

    serde::forward_to_deserialize_any! {
        <W: Visitor<'a>>
        bool i8 i16 i32 i64 u16 f32 f64 char str string bytes byte_buf unit unit_struct
        seq tuple tuple_struct map struct identifier ignored_any
    }
}

impl<'a> Items<'_, 'a> {
    fn next(&mut self) -> Result<&mut Reader<'a>, Error> {
        self.left = self.left.checked_sub(1).ok_or(()).map_err(malformed)?;
        Ok(self.reader)
    }
}

impl<'a> de::SeqAccess<'a> for Items<'_, 'a> {
    type Error = Error;

    fn next_element_seed<T: DeserializeSeed<'a>>(
        &mut self,
        seed: T,
    ) -> Result<Option<T::Value>, Error> {
        (self.left > 0).then(|| seed.deserialize(self.next()?)).transpose()
    }
}

impl<'a> de::MapAccess<'a> for Items<'_, 'a> {
    type Error = Error;

    fn next_key_seed<K: DeserializeSeed<'a>>(
        &mut self,
        seed: K,
    ) -> Result<Option<K::Value>, Error> {
        de::SeqAccess::next_element_seed(self, seed)
    }

    fn next_value_seed<V: DeserializeSeed<'a>>(&mut self, seed: V) -> Result<V::Value, Error> {
        seed.deserialize(self.next()?)
    }
}

impl<'a> de::EnumAccess<'a> for &mut Items<'_, 'a> {
    type Error = Error;
    type Variant = Self;

    fn variant_seed<V: DeserializeSeed<'a>>(self, seed: V) -> Result<(V::Value, Self), Error> {
        Ok((seed.deserialize(self.next()?)?, self))
    }
}

impl<'a> de::VariantAccess<'a> for &mut Items<'_, 'a> {
    type Error = Error;

    fn unit_variant(self) -> Result<(), Error> {
        Ok(())
    }

    fn newtype_variant_seed<T: DeserializeSeed<'a>>(self, seed: T) -> Result<T::Value, Error> {
        seed.deserialize(self.next()?)
    }

    fn tuple_variant<V: Visitor<'a>>(self, _: usize, visitor: V) -> Result<V::Value, Error> {
        self.next()?.deserialize_any(visitor)
    }

    fn struct_variant<V: Visitor<'a>>(self, _: &[&str], visitor: V) -> Result<V::Value, Error> {
        self.next()?.deserialize_any(visitor)
    }
}

#[cfg(test)]
mod tests {
    use serde::de::IgnoredAny;

    use super::*;

    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    enum Old {
        Stop,
        Vote { term: u64, log: (u8, u8) },
    }

    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    enum New {
        Stop(f64),
        Vote {
            term: u64,
            log: (u8, u8, Option<i8>),
            #[serde(default)]
            reasons: Vec<String>,
        },
        Snapshot(Vec<u64>),
    }

    #[test]
    fn an_older_reader_takes_what_it_knows_of_a_newer_batch() {
        let vote = New::Vote { term: 7, log: (1, 2, Some(-3)), reasons: vec!["late".into()] };
        let bytes = [New::Stop(0.5), New::Snapshot(vec![1]), vote].map(|it| encode(&it)).concat();
        assert_eq!(decode_batch(&bytes), Some(vec![Old::Stop, Old::Vote { term: 7, log: (1, 2) }]));
        assert_eq!(decode_batch::<Old>(&bytes[..bytes.len() - 1]), None);
    }

    #[test]
    fn every_kind_of_value_is_skipped_exactly() {
        use rmpv::Value;
        let mut values = vec![Value::Nil, true.into(), 0.5f32.into(), 0.5f64.into()];
        values.extend(
            [0, 7, 15, 31, 62].into_iter().flat_map(|n| [1i64 << n, -2 << n]).map(Value::from),
        );
        for len in [0, 1, 2, 3, 4, 8, 16, 40, 300, 70_000] {
            values.extend([
                vec![0xc1u8; len].into(),
                "x".repeat(len).into(),
                Value::Ext(1, vec![0; len]),
            ]);
            values.extend([
                Value::Array(vec![300.into(); len]),
                Value::Map(vec![(1.into(), "x".into()); len]),
            ]);
        }
        for value in values {
            let mut bytes = Vec::new();
            rmpv::encode::write_value(&mut bytes, &value).unwrap();
            assert_eq!((skip(&bytes), skip(&bytes[..bytes.len() - 1])), (Some(&[][..]), None));
        }
    }

    #[test]
    fn deep_nesting_and_false_lengths_are_refused() {
        assert!(decode::<IgnoredAny>(&[0x91; 100_000]).is_none());
        assert!(decode::<Vec<u64>>(&[0xdd, 0xff, 0xff, 0xff, 0xff, 1]).is_none());
    }
}

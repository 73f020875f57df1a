//! The message for a size. It is written by hand because Hadoop repeats memory and vcores by name in every one, and
//! generated code would allocate for those.

use heddle_model::ResourceTypes;
use prost::bytes::{Buf, BufMut};
use prost::encoding::{self, DecodeContext, WireType};
use prost::{DecodeError, Message};

use crate::proto::CustomAmount;
use crate::{BadMessage, ToModel};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Resource {
    pub memory_mib: Option<i64>,
    pub vcores: Option<i32>,
    pub custom: Vec<CustomAmount>,
}

/// How the entries that repeat memory and vcores begin: the first field, its length, and the name.
const REPEATED: [&[u8]; 2] = [b"\x0a\x09memory-mb", b"\x0a\x06vcores"];

impl Resource {
    /// Names the custom amounts that are not zero.
    pub fn new(size: heddle_model::Resource, types: &ResourceTypes) -> Resource {
        let mut message = Resource::from(size);
        for (kind, &amount) in types.all().iter().zip(size.amounts()).skip(2).filter(|&(_, &amount)| amount != 0) {
            let units = Some(kind.unit.clone());
            message.custom.push(CustomAmount { name: kind.name.clone(), amount: Some(amount), units });
        }
        message
    }

    /// The whole size, in the units of `types`. As in Hadoop, an amount of any other type is ignored.
    pub fn read(&self, types: &ResourceTypes) -> Result<heddle_model::Resource, BadMessage> {
        let mut size = self.to_model()?;
        for custom in &self.custom {
            let Some(position @ 2..) = types.position(&custom.name) else { continue };
            let converted = convert(custom.amount(), custom.units(), &types.all()[position].unit)?;
            size[position] = in_range("amount of a custom resource", converted)?;
        }
        Ok(size)
    }

    pub fn memory_mib(&self) -> i64 {
        self.memory_mib.unwrap_or_default()
    }

    pub fn vcores(&self) -> i32 {
        self.vcores.unwrap_or_default()
    }
}

/// Memory and vcores alone. An absent amount is zero, as in Hadoop.
impl ToModel for Resource {
    type Model = heddle_model::Resource;
    const NAME: &'static str = "resource";

    fn to_model(&self) -> Result<heddle_model::Resource, BadMessage> {
        let memory = in_range("memory", self.memory_mib())?;
        Ok(heddle_model::Resource::new(memory, in_range("number of vcores", self.vcores().into())?))
    }
}

/// Memory and vcores alone. A total of vcores that outgrows the field is capped.
impl From<heddle_model::Resource> for Resource {
    fn from(size: heddle_model::Resource) -> Resource {
        let vcores = size.vcores().clamp(i32::MIN.into(), i32::MAX.into()) as i32;
        Resource { memory_mib: Some(size.memory()), vcores: Some(vcores), custom: Vec::new() }
    }
}

impl Message for Resource {
    fn encode_raw(&self, buf: &mut impl BufMut) {
        if let Some(memory) = &self.memory_mib {
            encoding::int64::encode(1, memory, buf);
        }
        if let Some(vcores) = &self.vcores {
            encoding::int32::encode(2, vcores, buf);
        }
        encoding::message::encode_repeated(3, &self.custom, buf);
    }

    fn merge_field(
        &mut self,
        field: u32,
        wire_type: WireType,
        buf: &mut impl Buf,
        context: DecodeContext,
    ) -> Result<(), DecodeError> {
        match field {
            1 => encoding::int64::merge(wire_type, self.memory_mib.get_or_insert(0), buf, context),
            2 => encoding::int32::merge(wire_type, self.vcores.get_or_insert(0), buf, context),
            3 if !is_repeat(buf.chunk()) => {
                encoding::message::merge_repeated(wire_type, &mut self.custom, buf, context)
            }
            _ => encoding::skip_field(wire_type, field, buf, context),
        }
    }

    fn encoded_len(&self) -> usize {
        self.memory_mib.as_ref().map_or(0, |memory| encoding::int64::encoded_len(1, memory))
            + self.vcores.as_ref().map_or(0, |vcores| encoding::int32::encoded_len(2, vcores))
            + encoding::message::encoded_len_repeated(3, &self.custom)
    }

    fn clear(&mut self) {
        *self = Resource::default();
    }
}

/// `entry` starts at its length, which for these two takes one byte.
fn is_repeat(entry: &[u8]) -> bool {
    matches!(entry, [0..0x80, fields @ ..] if REPEATED.iter().any(|start| fields.starts_with(start)))
}

fn in_range(what: &'static str, value: i64) -> Result<i64, BadMessage> {
    match value {
        0..=heddle_model::Resource::MAX_AMOUNT => Ok(value),
        _ => Err(BadMessage::OutOfRange { what, value }),
    }
}

/// Rounds toward zero, as Hadoop's `UnitsConversionUtil` does. What overflows comes out as the largest amount.
fn convert(amount: i64, from: &str, to: &str) -> Result<i64, BadMessage> {
    let (from, to) = (trillionths(from)?, trillionths(to)?);
    let converted = if from == to { Some(amount.into()) } else { from.checked_mul(amount.into()).map(|all| all / to) };
    Ok(converted.and_then(|amount| i64::try_from(amount).ok()).unwrap_or(i64::MAX))
}

fn trillionths(unit: &str) -> Result<i128, BadMessage> {
    let decimal = ["p", "n", "u", "m", "", "k", "M", "G", "T", "P"].into_iter().zip((0..).map(|n| 1000_i128.pow(n)));
    let binary = ["Ki", "Mi", "Gi", "Ti", "Pi"].into_iter().zip((1..).map(|n| 1000_i128.pow(4) * 1024_i128.pow(n)));
    let found = decimal.chain(binary).find(|&(name, _)| name == unit);
    found.map(|(_, size)| size).ok_or_else(|| BadMessage::Unit(unit.chars().take(16).collect()))
}

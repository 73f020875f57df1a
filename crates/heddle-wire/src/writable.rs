//! The numbers and texts of Hadoop's own serialization. A number takes one byte if it is from -112 to 127, and
//! otherwise a byte for its sign and width, and then its magnitude, big-endian.

use bytes::{Buf, BufMut, Bytes};

use crate::BadCredentials;

/// The marker of a number that is not negative is this less its width. A negative one's is eight less again.
const MARKER: i8 = -112;

pub(crate) fn take_number(rest: &mut &[u8]) -> Result<i64, BadCredentials> {
    let first = rest.try_get_i8().map_err(|_| BadCredentials::Truncated)?;
    if first >= MARKER {
        return Ok(first.into());
    }
    let steps = MARKER.abs_diff(first) - 1;
    let magnitude = rest.try_get_uint((steps % 8 + 1).into()).map_err(|_| BadCredentials::Truncated)?.cast_signed();
    Ok(if steps < 8 { magnitude } else { !magnitude })
}

pub(crate) fn take_count(rest: &mut &[u8]) -> Result<usize, BadCredentials> {
    usize::try_from(take_number(rest)?).map_err(|_| BadCredentials::Malformed)
}

pub(crate) fn take_item(rest: &mut &[u8]) -> Result<Bytes, BadCredentials> {
    let length = take_count(rest)?;
    rest.split_off(..length).map(Bytes::copy_from_slice).ok_or(BadCredentials::Truncated)
}

pub(crate) fn take_text(rest: &mut &[u8]) -> Result<String, BadCredentials> {
    String::from_utf8(take_item(rest)?.into()).map_err(|_| BadCredentials::Malformed)
}

pub(crate) fn put_number(file: &mut Vec<u8>, number: i64) {
    if let Ok(small @ MARKER..) = i8::try_from(number) {
        return file.put_i8(small);
    }
    let (marker, magnitude) = if number < 0 { (MARKER - 8, !number) } else { (MARKER, number) };
    let width = magnitude.ilog2() / 8 + 1;
    file.put_i8(marker - width as i8);
    file.put_uint(magnitude.cast_unsigned(), width as usize);
}

/// Appends Hadoop's vint.
pub fn put_count(file: &mut Vec<u8>, count: usize) {
    put_number(file, count as i64);
}

pub(crate) fn put_item(file: &mut Vec<u8>, item: &[u8]) {
    put_count(file, item.len());
    file.extend_from_slice(item);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_written_as_hadoop_writes_them() {
        for (number, bytes) in [
            (127, &[0x7F][..]),
            (-112, &[0x90]),
            (200, &[0x8F, 0xC8]),
            (-113, &[0x87, 0x70]),
            (i64::MAX, &[0x88, 0x7F, 0xFF, 0xFF, 0xFF, 0xFF, 0xFF, 0xFF, 0xFF]),
            (i64::MIN, &[0x80, 0x7F, 0xFF, 0xFF, 0xFF, 0xFF, 0xFF, 0xFF, 0xFF]),
        ] {
            let mut written = Vec::new();
            put_number(&mut written, number);
            assert_eq!((&written[..], take_number(&mut &*bytes)), (bytes, Ok(number)));
        }
    }
}

//! Numbers as text.

/// Appends a row of CSV, with every digit that is needed to read it back. `is_whole` marks columns of
/// integers.
pub fn csv_row(text: &mut Vec<u8>, values: impl Iterator<Item = f64>, is_whole: &[bool]) {
    for (value, &is_whole) in values.zip(is_whole) {
        match value {
            // Most amounts are absent.
            _ if value.to_bits() == 0 && !is_whole => text.extend_from_slice(b"0.0"),
            _ if value.is_nan() => text.extend_from_slice(b"nan"),
            _ if is_whole => text.extend_from_slice(itoa::Buffer::new().format(value as i64).as_bytes()),
            _ => text.extend_from_slice(zmij::Buffer::new().format(value).as_bytes()),
        }
        text.push(b',');
    }
    text.pop();
    text.extend_from_slice(b"\r\n");
}

//! Cuts a row into cells.

use std::borrow::Cow;

/// A quoted cell may span this many lines. Beyond that, its quote is taken to be a stray one.
pub const MOST_LINES_IN_A_CELL: usize = 4;

/// The trimmed cells of the row that opens a text.
pub struct Cells<'a> {
    text: &'a str,
    ends: [u8; 2],
    /// Whether the row has ended.
    pub is_done: bool,
    /// How far the text has been read: after the last cell, the length of the row.
    pub at: usize,
}

impl<'a> Cells<'a> {
    /// The `delimiter` is an ASCII byte; a space stands for any run of spaces and tabs.
    pub fn new(text: &'a str, delimiter: u8) -> Self {
        let ends = [delimiter, if delimiter == b' ' { b'\t' } else { delimiter }];
        Cells { text, ends, is_done: false, at: 0 }
    }

    fn is_at_padding(&self) -> bool {
        let is_padding = |&byte| byte == b' ' || (byte == b'\t' && self.ends[0] == b' ');
        self.text.as_bytes().get(self.at).is_some_and(is_padding)
    }

    fn ends_row(&self, at: usize) -> bool {
        self.text.as_bytes().get(at).is_none_or(|&byte| is_line_end(byte))
    }
}

impl<'a> Iterator for Cells<'a> {
    type Item = Cow<'a, str>;

    fn next(&mut self) -> Option<Self::Item> {
        while self.is_at_padding() {
            self.at += 1;
        }
        if self.is_done || (self.ends[0] == b' ' && self.ends_row(self.at)) {
            return None;
        }
        let (text, bytes, start) = (self.text, self.text.as_bytes(), self.at);
        let closing =
            if bytes.get(start) == Some(&b'"') { closing_quote(bytes, start + 1, self.ends) } else { None };
        let end = next_of(bytes, closing.unwrap_or(start), self.ends);
        self.is_done = self.ends_row(end);
        self.at = end + usize::from(!self.is_done);
        Some(match closing {
            None => Cow::Borrowed(text[start..end].trim()),
            Some(closing) => unquoted(&text[start + 1..closing], &text[closing + 1..end]),
        })
    }
}

/// The row that opens `text`, without the end of its line.
pub fn first_row(text: &str, delimiter: u8) -> &str {
    let mut cells = Cells::new(text, delimiter);
    cells.by_ref().for_each(drop);
    &text[..cells.at]
}

/// Lines end in a line feed, a carriage return, or the pair of them.
#[inline(always)]
pub fn is_line_end(byte: u8) -> bool {
    byte == b'\n' || byte == b'\r'
}

/// The place of the first of `wanted` from `at` on, or the end of the line.
fn next_of(bytes: &[u8], at: usize, wanted: [u8; 2]) -> usize {
    at + bytes[at..].iter().take_while(|&&byte| !(wanted.contains(&byte) || is_line_end(byte))).count()
}

fn closing_quote(bytes: &[u8], mut at: usize, ends: [u8; 2]) -> Option<usize> {
    let mut lines = 1;
    while lines <= MOST_LINES_IN_A_CELL {
        at = next_of(bytes, at, [b'"'; 2]);
        match (bytes.get(at)?, bytes.get(at + 1)) {
            (b'\r', Some(b'\n')) => {}
            (b'\r' | b'\n', _) => lines += 1,
            (_, Some(b'"')) => at += 1,
            (_, next) => {
                let ends_cell = next.is_none_or(|byte| ends.contains(byte) || is_line_end(*byte));
                return (lines == 1 || ends_cell).then_some(at);
            }
        }
        at += 1;
    }
    None
}

fn unquoted<'a>(inside: &'a str, after: &str) -> Cow<'a, str> {
    if after.is_empty() && !inside.contains(['"', '\r', '\n']) {
        return Cow::Borrowed(inside.trim());
    }
    let inside = inside.replace("\"\"", "\"").replace("\r\n", " ").replace(['\r', '\n'], " ");
    Cow::Owned((inside + after).trim().to_owned())
}

/// The number of the line that starts at `offset`, from 1.
pub fn line_number(text: &str, offset: usize) -> usize {
    let before = &text[..offset];
    1 + before.matches(['\r', '\n']).count() - before.matches("\r\n").count()
}

/// The lines that are no comments, from the last to the first, each after the place where it starts.
pub fn lines_backwards(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let starts = memchr::memrchr2_iter(b'\n', b'\r', text.as_bytes()).map(|at| at + 1).chain([0]);
    let mut next = text.len() + 1;
    starts
        .map(move |start| (start, &text[start..std::mem::replace(&mut next, start) - 1]))
        .filter(|(_, line)| !is_comment(line))
}

pub fn is_comment(line: &str) -> bool {
    line.trim_start().starts_with('#')
}

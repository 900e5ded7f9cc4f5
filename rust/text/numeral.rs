//! The value of one cell, as people and spreadsheets write it.

const MISSING: [&str; 16] = [
    "na", "n/a", "#n/a", "nan", "null", "none", "-", "--", "?", ".", "#value!", "#div/0!", "#ref!", "#num!",
    "#name?", "#null!",
];
const LONGEST: usize = 400;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Number,
    Empty,
    Missing,
    Text,
}

fn is_missing(cell: &str) -> bool {
    MISSING.iter().any(|marker| cell.eq_ignore_ascii_case(marker))
}

/// What a trimmed cell holds, and its value, which is NaN unless it is a number.
pub fn read(cell: &str, decimal: char) -> (Kind, f64) {
    match bare(cell, decimal).or_else(|| decorated(cell, decimal)) {
        Some(value) if value.is_nan() => (Kind::Missing, f64::NAN),
        Some(value) => (Kind::Number, value),
        None if cell.is_empty() => (Kind::Empty, f64::NAN),
        None if is_missing(cell) => (Kind::Missing, f64::NAN),
        None => (Kind::Text, f64::NAN),
    }
}

/// A number as programs write it.
pub fn bare(cell: &str, decimal: char) -> Option<f64> {
    if decimal == '.' {
        return cell.parse().ok();
    }
    if cell.contains('.') { None } else { cell.replace(',', ".").parse().ok() }
}

/// A number with grouped thousands, a typographic minus or Fortran's exponent.
fn decorated(cell: &str, decimal: char) -> Option<f64> {
    let starts_number = |c: char| c.is_ascii_digit() || matches!(c, '-' | '+' | '\u{2212}' | '.' | ',');
    if cell.len() > LONGEST || !cell.starts_with(starts_number) {
        return None;
    }
    let other_mark = if decimal == '.' { ',' } else { '.' };
    let groups = [other_mark, ' ', '\'', '\u{2019}', '\u{a0}', '\u{202f}'];
    let cell = cell.replace('\u{2212}', "-");
    let (whole, fraction) = cell.split_once(decimal).unwrap_or((&cell, ""));
    if fraction.contains(groups) {
        return None;
    }
    if whole.contains(groups) {
        let mut parts = whole.strip_prefix(['-', '+']).unwrap_or(whole).split(groups);
        let leads =
            parts.next().is_some_and(|first| (1..=3).contains(&first.len()) && !first.starts_with('0'));
        if !(leads && parts.all(|part| part.len() == 3 && part.bytes().all(|byte| byte.is_ascii_digit()))) {
            return None;
        }
    }
    let bare = cell.replace(groups, "").replace(decimal, ".").to_ascii_lowercase();
    bare.replace("d+", "e+").replace("d-", "e-").parse().ok()
}

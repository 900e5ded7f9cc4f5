//! The (X++(Y..Y)) tables of JCAMP-DX, plain or compressed.
//!
//! In a compressed table a letter stands for a number's sign and first digit, and says whether the number
//! is a value, a difference from the last value, or how often the last item occurs.

enum Item {
    Value(f64),
    Difference(f64),
    Repeat(f64),
}

/// A token that does not fit, and its line in the table, from 0.
pub struct Damage<'a>(pub &'a str, pub usize);

/// The values, without the abscissa that opens each line. Repeats stop just beyond `count` values.
pub fn ordinates(table: &str, count: usize) -> Result<Vec<f64>, Damage<'_>> {
    let has_exponents = !is_compressed(table.as_bytes());
    let mut values: Vec<f64> = Vec::new();
    let mut difference = None;
    for (number, line) in table.split('\n').enumerate() {
        // A line that ends in a difference is followed by one that repeats its last value as a check.
        let mut is_check = difference.is_some();
        for token in tokens(line, has_exponents).skip(1) {
            match (item(token), values.last().copied()) {
                (Some(Item::Value(value)), last) => {
                    difference = None;
                    if !is_check {
                        values.push(value);
                    } else if last.is_some_and(|last| (value - last).abs() > 1e-9 * value.abs()) {
                        return Err(Damage(token, number));
                    }
                }
                (Some(Item::Difference(step)), Some(last)) => {
                    difference = Some(step);
                    values.push(last + step);
                }
                (Some(Item::Repeat(times)), Some(last)) if times.fract() == 0.0 => {
                    let more = (times as usize - 1).min((count + 1).saturating_sub(values.len()));
                    values.extend((1..=more).map(|n| last + difference.unwrap_or(0.0) * n as f64));
                }
                _ => return Err(Damage(token, number)),
            }
            is_check = false;
        }
    }
    Ok(values)
}

/// E is a digit in compressed tables and an exponent in plain ones, where it is the only letter.
fn is_compressed(table: &[u8]) -> bool {
    let is_digit_letter = |byte| matches!(byte, b'@' | b'%' | b'A'..=b'Z' | b'a'..=b's');
    (0..table.len()).any(|at| is_digit_letter(table[at]) && !is_exponent(&table[at..]))
}

fn is_exponent(rest: &[u8]) -> bool {
    matches!(rest, [b'e' | b'E', b'-' | b'+', b'0'..=b'9', ..])
}

fn tokens(mut line: &str, has_exponents: bool) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        line = line.trim_start_matches(|c: char| c.is_whitespace() || c == ',' || c == ';');
        let digits = |from: usize| {
            from + line.as_bytes()[from..]
                .iter()
                .take_while(|byte| matches!(byte, b'0'..=b'9' | b'.'))
                .count()
        };
        let mut end = digits(line.chars().next()?.len_utf8());
        if has_exponents && is_exponent(&line.as_bytes()[end..]) {
            end = digits(end + 2);
        }
        let token;
        (token, line) = line.split_at(end);
        Some(token)
    })
}

fn item(token: &str) -> Option<Item> {
    let lead = token.as_bytes()[0];
    let with_digit = |digit: u8| format!("{digit}{}", &token[1..]).parse::<f64>().ok();
    Some(match lead {
        b'@'..=b'I' => Item::Value(with_digit(lead - b'@')?),
        b'a'..=b'i' => Item::Value(-with_digit(lead - b'a' + 1)?),
        b'%' => Item::Difference(with_digit(0)?),
        b'J'..=b'R' => Item::Difference(with_digit(lead - b'J' + 1)?),
        b'j'..=b'r' => Item::Difference(-with_digit(lead - b'j' + 1)?),
        b'S'..=b'Z' => Item::Repeat(with_digit(lead - b'S' + 1)?),
        b's' => Item::Repeat(with_digit(9)?),
        _ if token == "?" => Item::Value(f64::NAN),
        _ => Item::Value(token.parse().ok()?),
    })
}

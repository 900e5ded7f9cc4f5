//! Reads and writes the numbers of text files. What a table means is decided by the caller.

pub mod grid;
pub mod jcamp;
pub mod numeral;
mod plain;
pub mod print;
pub mod split;
pub mod survey;
pub mod table;

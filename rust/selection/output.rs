//! The caller's arrays, filled tile by tile while each is still in the cache.
//!
//! Keeping all tiles until the end would cost a small library a fifth of its time in page faults.

use std::collections::BTreeMap;
use std::mem::MaybeUninit;
use std::sync::Mutex;

use crate::subset::Fits;

/// Room for the fields of `Fits`, with the members of all spectra in order.
pub struct Arrays<'a> {
    pub count: &'a mut [MaybeUninit<u16>],
    pub index: &'a mut [MaybeUninit<u16>],
    pub amount: &'a mut [MaybeUninit<f64>],
    pub error: &'a mut [MaybeUninit<f64>],
    pub fixed_amounts: &'a mut [MaybeUninit<f64>],
    pub fixed_errors: &'a mut [MaybeUninit<f64>],
    pub code_length: &'a mut [MaybeUninit<f64>],
    pub rss: &'a mut [MaybeUninit<f64>],
    pub status: &'a mut [MaybeUninit<u8>],
    pub evidence: &'a mut [MaybeUninit<f64>],
    pub alignment: &'a mut [MaybeUninit<f64>],
    pub n_spikes: &'a mut [MaybeUninit<u16>],
    pub misfit: &'a mut [MaybeUninit<f64>],
}

macro_rules! for_fields {
    ($($field:ident),*) => {
        impl<'a> Arrays<'a> {
            /// Takes the room for `fits` off the front.
            fn reserve(&mut self, fits: &Fits) -> Arrays<'a> {
                Arrays {
                    $($field: self.$field.split_off_mut(..fits.$field.len()).expect("room for every model")),*
                }
            }

            fn fill(self, fits: &Fits) {
                $(self.$field.iter_mut().zip(&fits.$field).for_each(|(room, &value)| _ = room.write(value));)*
            }
        }
    };
}
for_fields!(
    count,
    index,
    amount,
    error,
    fixed_amounts,
    fixed_errors,
    code_length,
    rss,
    status,
    evidence,
    alignment,
    n_spikes,
    misfit
);

struct Queue<'a> {
    rest: Arrays<'a>,
    next: usize,
    /// A tile's place is known only once all before it are in.
    early: BTreeMap<usize, Fits>,
}

pub struct Output<'a>(Mutex<Queue<'a>>);

impl<'a> Output<'a> {
    pub fn new(arrays: Arrays<'a>) -> Self {
        Output(Mutex::new(Queue { rest: arrays, next: 0, early: BTreeMap::new() }))
    }

    /// Takes tiles in any order.
    pub fn deliver(&self, number: usize, fits: Fits) {
        let mut ready = Vec::new();
        if let Ok(mut queue) = self.0.lock() {
            let Queue { rest, next, early } = &mut *queue;
            early.insert(number, fits);
            while let Some(fits) = early.remove(next) {
                ready.push((rest.reserve(&fits), fits));
                *next += 1;
            }
        }
        ready.into_iter().for_each(|(room, fits)| room.fill(&fits));
    }
}

//! The core of specmdl. Only `bindings` knows of Python.

mod bindings;
mod criteria;
mod detection;
mod false_alarm;
mod lte;
mod noise;
mod numerics;
mod pca;
mod selection;
mod subset;
mod text;

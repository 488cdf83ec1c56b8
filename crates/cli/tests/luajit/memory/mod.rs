//! `vmscope heap` and `record --heap`.

mod census;
mod pausing;

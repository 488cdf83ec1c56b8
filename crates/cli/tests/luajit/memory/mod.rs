//! `vmscope heap` and `record --heap`.

mod census;
mod live;
mod pausing;

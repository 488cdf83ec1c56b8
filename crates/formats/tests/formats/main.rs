//! Importers and exporters on their own. The command line's tests have the independent readers.

mod collapsed;
mod limits;
mod pprof;
mod properties;

use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;
use vmscope_formats::{FORMATS, import};
use vmscope_model::Profile;

fn read(file: impl AsRef<[u8]>) -> Profile {
    import(file.as_ref(), "file").unwrap()
}

fn refusal(file: impl AsRef<[u8]>) -> String {
    import(file.as_ref(), "file").map(|profile| stacks(&profile)).unwrap_err().to_string()
}

/// With the profile's first metric.
fn export(profile: &Profile, format: &str) -> std::io::Result<Vec<u8>> {
    let format = FORMATS.iter().find(|known| known.name == format).unwrap();
    let mut out = Vec::new();
    (format.write)(profile, profile.metrics.iter().next().map(|(id, _)| id), &mut out)?;
    Ok(out)
}

fn stacks(profile: &Profile) -> String {
    String::from_utf8(export(profile, "collapsed").unwrap()).unwrap()
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn utf16(text: &str, bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(bytes).collect()
}

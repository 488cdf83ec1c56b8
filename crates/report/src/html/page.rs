//! The file itself. Data is only ever written as base64, so no text can become markup.

use std::io::{self, BufWriter, Write};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use flate2::Compression;
use flate2::write::ZlibEncoder;
use serde::Serialize;

const TEMPLATE: &str = include_str!("generated/page.html");
const DATA_MARKER: &str = "<!--data-->";

/// An element of compressed JSON, which the viewer inflates when it first needs it.
pub struct Block(String);

impl Block {
    pub fn new(name: &str, value: &impl Serialize) -> io::Result<Self> {
        let compressor = ZlibEncoder::new(Vec::new(), Compression::new(2));
        let mut json = BufWriter::with_capacity(1 << 16, compressor);
        serde_json::to_writer(&mut json, value)?;
        let mut element = format!("<script type=\"text/plain\" id=\"{name}\">");
        STANDARD.encode_string(json.into_inner()?.finish()?, &mut element);
        element.push_str("</script>\n");
        Ok(Self(element))
    }
}

pub struct Page<'a> {
    out: &'a mut dyn Write,
    tail: &'static str,
    bytes: u64,
    omissions: Vec<String>,
}

impl<'a> Page<'a> {
    pub fn start(out: &'a mut dyn Write) -> io::Result<Self> {
        let (head, tail) = TEMPLATE.split_once(DATA_MARKER).expect("the template has its marker");
        out.write_all(head.as_bytes())?;
        Ok(Self { out, tail, bytes: TEMPLATE.len() as u64, omissions: Vec::new() })
    }

    pub fn add(&mut self, name: &str, value: &impl Serialize) -> io::Result<()> {
        self.add_within(u64::MAX, Block::new(name, value)?).map(drop)
    }

    /// Adds a block unless the page would then outgrow `limit` bytes.
    pub fn add_within(&mut self, limit: u64, Block(element): Block) -> io::Result<bool> {
        let fits = self.bytes + element.len() as u64 <= limit;
        if fits {
            self.out.write_all(element.as_bytes())?;
            self.bytes += element.len() as u64;
        }
        Ok(fits)
    }

    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    /// Tells the reader what was left out to keep the page small.
    pub fn omit(&mut self, sentence: String) {
        self.omissions.push(sentence);
    }

    pub fn finish(mut self) -> io::Result<()> {
        let omissions = std::mem::take(&mut self.omissions);
        self.add("omissions", &omissions)?;
        self.out.write_all(self.tail.as_bytes())?;
        self.out.flush()
    }
}

//! A program's output, in bounded memory.

use std::collections::VecDeque;

use tokio::io::{AsyncRead, AsyncReadExt};

use crate::session::text::decode;

/// The start and the end of an output.
#[derive(Debug, Default)]
pub struct Captured {
    /// The whole output when `omitted` is 0.
    pub bytes: Vec<u8>,
    /// How many bytes are missing between `bytes` and `tail`.
    pub omitted: u64,
    pub tail: Vec<u8>,
}

impl Captured {
    /// Reads `source` to its end and keeps `keep` bytes of it. Calls `overflowed` once `max_omitted` have passed.
    pub async fn read(
        source: Option<impl AsyncRead + Unpin>,
        keep: usize,
        max_omitted: u64,
        overflowed: impl Fn(),
    ) -> Self {
        let mut all = Self::default();
        let Some(mut source) = source else { return all };
        let (mut chunk, mut tail) = (Vec::with_capacity(32 * 1024), VecDeque::new());
        while source.read_buf(&mut chunk).await.is_ok_and(|count| count > 0) {
            let (first, rest) = chunk.split_at(chunk.len().min(keep / 2 - all.bytes.len()));
            all.bytes.extend_from_slice(first);
            tail.extend(rest);
            let excess = tail.len().saturating_sub(keep.div_ceil(2));
            tail.drain(..excess);
            all.omitted += excess as u64;
            if all.omitted > max_omitted {
                overflowed();
            }
            chunk.clear();
        }
        if all.omitted == 0 {
            all.bytes.extend(tail)
        } else {
            all.tail = tail.into()
        }
        all
    }

    pub fn text(&self) -> String {
        // Jails have a UTF-8 locale, and one stray byte must not change how the rest is read.
        let text = |bytes| decode(bytes, Some("utf-8"));
        match self.omitted {
            0 => text(&self.bytes).into_owned(),
            omitted => format!("{}\n[{omitted} bytes left out]\n{}", text(&self.bytes), text(&self.tail)),
        }
    }
}

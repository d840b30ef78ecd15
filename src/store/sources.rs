//! Where each field of a turn's value was seen. A large value has millions, so they are kept in packed pages.

use std::io::{BufReader, Write};
use std::sync::LazyLock;

use flate2::Compression;
use flate2::read::DeflateDecoder;
use flate2::write::DeflateEncoder;
use parking_lot::Mutex;
use rusqlite::params;

use super::{Db, Error, Result, SessionKey, Tx};
use crate::session::FieldSource;

/// Stored, so it can never change.
pub const SOURCES_PER_PAGE: usize = 1000;

/// Shared, since its state is a large aligned block: one for each value leaves holes that glibc does not fill.
static PACKER: LazyLock<Mutex<DeflateEncoder<Vec<u8>>>> =
    LazyLock::new(|| Mutex::new(DeflateEncoder::new(Vec::new(), Compression::fast())));

pub struct SourcePage {
    first_pointer: String,
    unseen: u32,
    packed: Vec<u8>,
}

impl SourcePage {
    /// Slow enough to keep away from the writer.
    pub fn pack_all(mut fields: impl Iterator<Item = FieldSource>) -> Result<Vec<Self>> {
        let next_page = || Some(fields.by_ref().take(SOURCES_PER_PAGE).collect::<Vec<_>>()).filter(|it| !it.is_empty());
        std::iter::from_fn(next_page).map(|page| Self::pack(&page).map_err(Error::failed)).collect()
    }

    fn pack(fields: &[FieldSource]) -> std::io::Result<Self> {
        let json = serde_json::to_vec(fields)?;
        let packed = {
            let mut packer = PACKER.lock();
            packer.write_all(&json).and_then(|()| packer.reset(Vec::new()))?
        };
        let unseen = fields.iter().filter(|field| field.from.is_none()).count() as u32;
        Ok(Self { first_pointer: fields[0].pointer.clone(), unseen, packed })
    }
}

impl Db<'_> {
    /// The first page from `page` on, and its number. With `with_unseen`, the first that has an unseen field.
    pub fn source_page(
        &self,
        session: SessionKey,
        turn: u32,
        page: u32,
        with_unseen: bool,
    ) -> Result<Option<(u32, Vec<FieldSource>)>> {
        let sql = "SELECT page, packed FROM sources WHERE session_id = ? AND turn = ? AND page >= ? AND unseen >= ?
                   ORDER BY page LIMIT 1";
        let found: Option<(u32, Vec<u8>)> =
            self.one(sql, params![session, turn, page, with_unseen], |row| row.try_into())?;
        let unpack = |(page, packed): (u32, Vec<u8>)| {
            Ok((
                page,
                serde_json::from_reader(BufReader::new(DeflateDecoder::new(&packed[..]))).map_err(Error::failed)?,
            ))
        };
        found.map(unpack).transpose()
    }

    /// The pointer that each page starts with.
    pub fn source_pages(&self, session: SessionKey, turn: u32) -> Result<Vec<String>> {
        let sql = "SELECT first_pointer FROM sources WHERE session_id = ? AND turn = ? ORDER BY page";
        self.all(sql, params![session, turn], |row| row.get(0))
    }
}

impl Tx<'_> {
    pub fn save_sources(&mut self, session: SessionKey, turn: u32, pages: &[SourcePage]) -> Result<()> {
        self.execute("DELETE FROM sources WHERE session_id = ? AND turn = ?", params![session, turn])?;
        for (number, SourcePage { first_pointer, unseen, packed }) in (0u32..).zip(pages) {
            let values = params![session, turn, number, first_pointer, unseen, packed];
            self.execute("INSERT INTO sources VALUES (?, ?, ?, ?, ?, ?)", values)?;
        }
        Ok(())
    }
}

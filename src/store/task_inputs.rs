//! Lists of inputs as tasks and batches keep them, and the files that go with one.

use std::collections::HashMap;

use rusqlite::params;
use sha2::{Digest, Sha256};

use super::{Attachment, Db, Error, Result, Tx};
use crate::session::TaskInput;

const DIGEST_BYTES: usize = 32;

/// Files in one column: a digest of them all, the length and bytes of a path, then those of its contents, and so on.
/// No files are no bytes.
#[derive(Clone, Default, PartialEq)]
pub struct PackedFiles(pub(super) Vec<u8>);

impl PackedFiles {
    pub fn of(files: &[Attachment]) -> Self {
        if files.is_empty() {
            return Self::default();
        }
        let mut packed = vec![0; DIGEST_BYTES];
        for piece in files.iter().flat_map(|file| [file.path.as_bytes(), &file.bytes]) {
            packed.extend((piece.len() as u32).to_le_bytes());
            packed.extend_from_slice(piece);
        }
        let (digest, contents) = packed.split_at_mut(DIGEST_BYTES);
        digest.copy_from_slice(&Sha256::digest(&*contents));
        Self(packed)
    }

    /// Made when they were packed, so that the writer need not read them for it.
    pub fn digest(&self) -> &[u8] {
        self.0.get(..DIGEST_BYTES).unwrap_or_default()
    }

    pub fn bytes(&self) -> &[u8] {
        &self.0
    }

    /// Each path with its contents.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &[u8])> {
        let mut rest = &self.0[self.digest().len()..];
        let mut piece = move || {
            let (length, after) = rest.split_first_chunk()?;
            let piece;
            (piece, rest) = after.split_at_checked(u32::from_le_bytes(*length) as usize)?;
            Some(piece)
        };
        std::iter::from_fn(move || Some((str::from_utf8(piece()?).ok()?, piece()?)))
    }
}

/// Rows that are ready to insert, so that the writer has nothing left to compute.
#[derive(Default)]
pub struct InputList {
    rows: Vec<Row>,
    lanes: HashMap<Option<String>, u32>,
    digest: Sha256,
}

struct Row {
    lane: u32,
    site: Option<String>,
    input: String,
    files: PackedFiles,
}

impl InputList {
    pub fn push(&mut self, input: &TaskInput, site: Option<String>, files: PackedFiles) -> Result<()> {
        let (lane, input) = (self.count(), serde_json::to_string(input).map_err(Error::failed)?);
        let lane = *self.lanes.entry(site.clone()).or_insert(lane);
        self.digest.update(&input);
        self.digest.update(files.digest());
        self.rows.push(Row { lane, site, input, files });
        Ok(())
    }

    pub fn count(&self) -> u32 {
        self.rows.len() as u32
    }

    pub fn digest(&self) -> String {
        hex::encode(self.digest.clone().finalize())
    }
}

impl Db<'_> {
    pub fn task_inputs(&self, task: i64) -> Result<Vec<TaskInput>> {
        let sql = "SELECT input FROM task_inputs WHERE task_id = ? ORDER BY position";
        self.all(sql, [task], |row| super::columns::json(row, 0))
    }

    pub fn has_input_files(&self, task: i64) -> Result<bool> {
        let sql = "SELECT 1 FROM task_inputs WHERE task_id = ? AND length(files) > 0 LIMIT 1";
        Ok(self.value::<u32>(sql, [task])?.is_some())
    }
}

impl Tx<'_> {
    pub fn set_task_inputs(&mut self, task: i64, inputs: &InputList) -> Result<()> {
        self.execute("DELETE FROM task_inputs WHERE task_id = ?", [task])?;
        self.insert_inputs("task_inputs (task_id", task, inputs)
    }

    pub fn add_batch_inputs(&mut self, batch: i64, inputs: &InputList) -> Result<()> {
        self.insert_inputs("batch_inputs (batch_id", batch, inputs)
    }

    /// Returns how many there were.
    pub fn copy_task_inputs(&mut self, task: i64, batch: i64) -> Result<usize> {
        self.execute(
            "INSERT INTO batch_inputs (batch_id, position, lane, site, input, files)
             SELECT ?, position, lane, site, input, files FROM task_inputs WHERE task_id = ? ORDER BY position",
            [batch, task],
        )
    }

    fn insert_inputs(&mut self, into: &str, owner: i64, inputs: &InputList) -> Result<()> {
        let sql = format!("INSERT INTO {into}, position, lane, site, input, files) VALUES (?, ?, ?, ?, ?, ?)");
        let mut insert = self.0.prepare_cached(&sql)?;
        for (position, Row { lane, site, input, files }) in (0u32..).zip(&inputs.rows) {
            insert.execute(params![owner, position, lane, site, input, files.bytes()])?;
        }
        Ok(())
    }
}

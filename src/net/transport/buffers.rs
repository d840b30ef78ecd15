use ureq::unversioned::transport::Buffers;

/// Enough for a stream of tokens. The buffer grows while reads fill it, up to `BULK_READ_SIZE`.
const READ_SIZE: usize = 1024;
const BULK_READ_SIZE: usize = 32 * 1024;
/// Also the longest request line or header that can be sent.
const WRITE_SIZE: usize = 16 * 1024;
/// Above the limit on response headers, the one thing that must be whole before it is consumed.
const MAX_INPUT: usize = 512 * 1024;

/// Buffers that exist only while in use: a stream that waits for its next token holds no output buffer.
#[derive(Default)]
pub(super) struct WireBuffers {
    input: Vec<u8>,
    consumed: usize,
    filled: usize,
    progressed: bool,
    output: Vec<u8>,
    queued: usize,
}

impl WireBuffers {
    /// Keeps `amount` more bytes of output for the next write, and returns how many are kept in all.
    pub fn queue(&mut self, amount: usize) -> usize {
        self.queued += amount;
        self.queued
    }

    pub fn take_queued(&mut self) -> Vec<u8> {
        self.output.truncate(std::mem::take(&mut self.queued));
        std::mem::take(&mut self.output)
    }
}

impl Buffers for WireBuffers {
    fn output(&mut self) -> &mut [u8] {
        self.output.resize(self.queued + WRITE_SIZE, 0);
        &mut self.output[self.queued..]
    }

    fn input(&self) -> &[u8] {
        &self.input[self.consumed..self.filled]
    }

    fn input_append_buf(&mut self) -> &mut [u8] {
        let wants_more = self.filled == self.input.len() && self.filled < BULK_READ_SIZE;
        if self.consumed > 0 {
            self.input.copy_within(self.consumed..self.filled, 0);
            self.filled -= std::mem::take(&mut self.consumed);
        }
        if wants_more || self.filled == self.input.len() {
            let factor = if self.input.len() == READ_SIZE { 8 } else { 2 };
            self.input.resize((self.input.len() * factor).clamp(READ_SIZE, MAX_INPUT), 0);
        }
        &mut self.input[self.filled..]
    }

    fn input_appended(&mut self, amount: usize) {
        self.filled += amount;
    }

    fn input_consume(&mut self, amount: usize) {
        self.progressed = amount > 0;
        self.consumed += amount;
    }

    /// Only chunked request bodies use the scratch space, and the client always sends a length.
    fn tmp_and_output(&mut self) -> (&mut [u8], &mut [u8]) {
        (&mut [], self.output())
    }

    fn can_use_input(&self) -> bool {
        self.progressed && self.consumed < self.filled
    }
}

/// The contents include credentials.
impl std::fmt::Debug for WireBuffers {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("WireBuffers").finish_non_exhaustive()
    }
}

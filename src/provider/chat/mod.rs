//! Chat Completions, as OpenAI and the many servers that copy it speak it.

pub mod request;
pub mod stream;

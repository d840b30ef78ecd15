//! Gemini's `streamGenerateContent`.

pub mod request;
pub mod stream;

//! OpenAI's Responses API, with nothing stored at the provider.

pub mod request;
pub mod stream;

//! A body that may hold a long list of inputs.

use std::marker::PhantomData;

use axum::body::Bytes;
use axum::extract::{FromRequest, Request};
use schemars::JsonSchema;

use super::openapi::{Describe, Operation};
use super::reply::JsonBody;
use crate::service::request::{self, Bulk};
use crate::service::{Error, Result, blocking};
use crate::web::read_body;

pub struct BulkBody<T>(pub Bytes, PhantomData<fn() -> T>);

impl<T: Bulk + Send + 'static> BulkBody<T> {
    pub async fn parse(&self) -> Result<T> {
        let bytes = self.0.clone();
        blocking(move || T::from_json(&bytes)).await
    }
}

impl<T, S: Send + Sync> FromRequest<S> for BulkBody<T> {
    type Rejection = Error;

    async fn from_request(request: Request, _: &S) -> Result<Self> {
        Ok(Self(read_body(request, request::MAX_BULK_BYTES, request::too_bulky).await?, PhantomData))
    }
}

impl<T: JsonSchema> Describe for BulkBody<T> {
    fn describe(operation: &mut Operation) {
        JsonBody::<T>::describe(operation);
    }
}

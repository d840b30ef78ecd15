//! The shapes that every route shares, going in and coming out.

use std::borrow::Cow;
use std::marker::PhantomData;

use axum::body::Bytes;
use axum::extract::{FromRequest, FromRequestParts, Request};
use axum::http::request::Parts;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::service::{Error, Result, blocking, request};
use crate::web::{ERROR_CODES, query_pairs, read_body, status_of};

#[derive(Serialize, JsonSchema)]
struct Success<T> {
    #[schemars(extend("const" = true))]
    success: bool,
    #[serde(flatten)]
    body: T,
}

/// `{"success": true}` with the fields of a `T`, already serialised.
pub struct JsonReply<T>(Vec<u8>, PhantomData<fn() -> T>);

impl<T: Serialize> JsonReply<T> {
    /// For a body whose size has a low bound. Any other goes through [`reply`].
    pub fn small(body: T) -> Result<Self> {
        Ok(Self(serde_json::to_vec(&Success { success: true, body }).map_err(Error::internal)?, PhantomData))
    }
}

/// Serialises off the async workers, since a body may hold megabytes.
pub async fn reply<T: Serialize + Send + 'static>(body: T) -> Result<JsonReply<T>> {
    blocking(|| JsonReply::small(body)).await
}

impl<T> IntoResponse for JsonReply<T> {
    fn into_response(self) -> Response {
        ([(header::CONTENT_TYPE, "application/json")], self.0).into_response()
    }
}

impl<T: JsonSchema> JsonSchema for JsonReply<T> {
    fn schema_name() -> Cow<'static, str> {
        format!("{}Reply", T::schema_name()).into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        Success::<T>::json_schema(generator)
    }
}

/// A body with nothing but `success`.
#[derive(Serialize, JsonSchema)]
pub struct Empty {}

/// A success other than 200.
pub struct WithStatus<const CODE: u16, T>(pub T);

impl<const CODE: u16, T: IntoResponse> IntoResponse for WithStatus<CODE, T> {
    fn into_response(self) -> Response {
        (StatusCode::from_u16(CODE).unwrap_or_default(), self.0).into_response()
    }
}

#[derive(Serialize, JsonSchema)]
pub struct ErrorReply {
    #[schemars(extend("const" = false))]
    success: bool,
    error: String,
    #[schemars(extend("enum" = ERROR_CODES.map(|(_, code)| code)))]
    code: &'static str,
}

pub fn error_reply(status: StatusCode, error: String) -> Response {
    let code = ERROR_CODES.iter().find(|(known, _)| *known == status).map_or("internal", |(_, code)| code);
    (status, axum::Json(ErrorReply { success: false, error, code })).into_response()
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        let hint = match self {
            Self::Unauthorized => Some([(header::WWW_AUTHENTICATE, "Bearer")]),
            Self::RateLimited(_) | Self::Unavailable(_) => Some([(header::RETRY_AFTER, "5")]),
            _ => None,
        };
        (hint, error_reply(status_of(&self), self.to_string())).into_response()
    }
}

/// A route's own segments. One that does not parse is a 404.
pub struct Path<T>(pub T);

impl<T: DeserializeOwned + Send, S: Send + Sync> FromRequestParts<S> for Path<T> {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self> {
        let path = axum::extract::Path::from_request_parts(parts, state).await;
        path.map(|path| Self(path.0)).map_err(|_| Error::NotFound("route"))
    }
}

pub struct Query<T>(pub T);

impl<T: DeserializeOwned, S: Send + Sync> FromRequestParts<S> for Query<T> {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        request::from_query(&query_pairs(parts.uri.query())).map(Self)
    }
}

/// A JSON body that should be a `T`.
pub struct JsonBody<T>(pub Bytes, PhantomData<fn() -> T>);

impl<T: DeserializeOwned + Send + 'static> JsonBody<T> {
    pub async fn parse(&self) -> Result<T> {
        let bytes = self.0.clone();
        blocking(move || request::from_json(&bytes)).await
    }
}

impl<T, S: Send + Sync> FromRequest<S> for JsonBody<T> {
    type Rejection = Error;

    async fn from_request(request: Request, _: &S) -> Result<Self> {
        Ok(Self(read_body(request, request::MAX_REQUEST_BYTES, request::too_large).await?, PhantomData))
    }
}

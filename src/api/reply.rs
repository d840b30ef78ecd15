//! The shapes that every route shares, going in and coming out.

use std::borrow::Cow;
use std::marker::PhantomData;

use axum::Json;
use axum::body::Bytes;
use axum::extract::{FromRequest, FromRequestParts, Request};
use axum::http::request::Parts;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::service::{self, Error, MAX_REQUEST_BYTES, Result, read_body};

/// `{"success": true}` with the body's fields.
#[derive(Serialize)]
pub struct Reply<T> {
    success: bool,
    #[serde(flatten)]
    body: T,
}

impl<T: Serialize> Reply<T> {
    pub fn ok(body: T) -> Json<Self> {
        Json(Self { success: true, body })
    }
}

/// The body's own schema under its own name, with `success` added.
impl<T: JsonSchema> JsonSchema for Reply<T> {
    fn schema_name() -> Cow<'static, str> {
        format!("{}Reply", T::schema_name()).into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        #[derive(JsonSchema)]
        #[expect(dead_code)]
        struct Flat<T> {
            #[schemars(extend("const" = true))]
            success: bool,
            #[schemars(flatten)]
            body: T,
        }
        Flat::<T>::json_schema(generator)
    }
}

pub type Answer<T> = Result<Json<Reply<T>>>;

/// A body with nothing but `success`.
#[derive(Serialize, JsonSchema)]
pub struct Empty {}

/// A success other than 200.
pub struct Status<const CODE: u16, T>(pub T);

impl<const CODE: u16, T: IntoResponse> IntoResponse for Status<CODE, T> {
    fn into_response(self) -> Response {
        (StatusCode::from_u16(CODE).unwrap_or_default(), self.0).into_response()
    }
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "ErrorReply")]
pub struct Failure {
    #[schemars(extend("const" = false))]
    success: bool,
    error: String,
    #[schemars(extend("enum" = codes()))]
    code: &'static str,
}

fn codes() -> Vec<&'static str> {
    use Error::*;
    let with_text = [Invalid, Forbidden, Conflict, TooLarge, RateLimited, Unavailable].map(|kind| kind(String::new()));
    let all = [Unauthorized, NotFound(""), MethodNotAllowed, Internal].into_iter().chain(with_text);
    all.map(|error| error.class().1).collect()
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        let (status, code) = self.class();
        let status = StatusCode::from_u16(status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        let body = Failure { success: false, error: self.to_string(), code };
        let mut response = (status, Json(body)).into_response();
        let hint = match self {
            Self::Unauthorized => Some((header::WWW_AUTHENTICATE, "Bearer")),
            Self::RateLimited(_) | Self::Unavailable(_) => Some((header::RETRY_AFTER, "5")),
            _ => None,
        };
        response.headers_mut().extend(hint.map(|(name, value)| (name, HeaderValue::from_static(value))));
        response
    }
}

/// A route's own segments. One that is not text names nothing.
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
        let pairs = url::form_urlencoded::parse(parts.uri.query().unwrap_or_default().as_bytes());
        serde_path_to_error::deserialize(serde_urlencoded::Deserializer::new(pairs)).map(Self).map_err(|error| {
            let path = error.path().to_string();
            Error::invalid(if path == "." { "query" } else { &path }, error.inner())
        })
    }
}

/// A JSON body that the service will check. `Shape` is how the description shows it.
pub struct Posted<Shape> {
    pub bytes: Bytes,
    shape: PhantomData<fn() -> Shape>,
}

impl<Shape: DeserializeOwned> Posted<Shape> {
    /// For a shape whose every field is optional, and so the body too.
    pub fn parse(&self) -> Result<Shape> {
        let text = crate::session::text::decode(&self.bytes, Some("utf-8"));
        // serde would fill a struct from an array, by position.
        if text.trim_start().starts_with('[') {
            return Err(Error::invalid("body", "must be a JSON object"));
        }
        let mut reader = serde_json::Deserializer::from_str(if text.trim().is_empty() { "{}" } else { &text });
        let shape = serde_path_to_error::deserialize(&mut reader).map_err(|error| {
            let path = error.path().to_string();
            Error::invalid(if matches!(path.as_str(), "." | "?") { "body" } else { &path }, error.inner())
        })?;
        reader.end().map(|()| shape).map_err(|error| Error::invalid("body", error))
    }
}

impl<Shape, S: Send + Sync> FromRequest<S> for Posted<Shape> {
    type Rejection = Error;

    async fn from_request(request: Request, _: &S) -> Result<Self> {
        let bytes = read_body(request.into_body(), MAX_REQUEST_BYTES, service::Body::too_large).await?;
        Ok(Self { bytes, shape: PhantomData })
    }
}

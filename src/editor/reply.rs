//! Turning templates and errors into responses.

use askama::Template;
use axum::http::StatusCode;
use axum::response::{Html, IntoResponse, Redirect, Response};

use super::{assets, format};
use crate::service::{Error, blocking};
use crate::web::status_of;

pub type PageResult<T = Response> = Result<T, PageError>;

pub enum PageError {
    /// Signing in would cure it, and then lead back to this path.
    SignIn(String),
    Refused(Error),
}

impl From<Error> for PageError {
    fn from(error: Error) -> Self {
        Self::Refused(error)
    }
}

#[derive(Template)]
#[template(path = "problem.html")]
pub struct ProblemPage<'a> {
    pub title: &'a str,
    pub message: &'a str,
}

impl IntoResponse for PageError {
    fn into_response(self) -> Response {
        let error = match self {
            Self::SignIn(next) if next == "/" => return Redirect::to("/sign-in").into_response(),
            Self::SignIn(next) => {
                return Redirect::to(&format!("/sign-in?next={}", format::url_path(&next))).into_response();
            }
            Self::Refused(error) => error,
        };
        let title = match error {
            Error::Unauthorized => "You are signed out",
            Error::Forbidden(_) => "Not allowed",
            Error::NotFound(_) => "Not found",
            Error::Internal => "Something went wrong",
            _ => "That did not work",
        };
        refusal(&error, page(&ProblemPage { title, message: &explain(&error) }))
    }
}

/// An error as a sentence for a person.
pub fn explain(error: &Error) -> String {
    match error {
        Error::Unauthorized => "Your sign-in or link has ended. Sign in again to go on.".into(),
        // It starts with a field's exact name.
        Error::Invalid(_) => error.to_string(),
        Error::StaleQuestion => "That question is no longer open, so nothing was sent.".into(),
        error => format::sentence(&error.to_string()),
    }
}

pub fn page(template: &impl Template) -> Response {
    match template.render() {
        Ok(html) => Html(html).into_response(),
        Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, Error::internal(error).to_string()).into_response(),
    }
}

/// Renders off the async workers, for a page whose size grows with what it shows.
pub async fn large_page(template: impl Template + Send + 'static) -> PageResult {
    Ok(blocking(move || Ok(page(&template))).await?)
}

/// Gives a page that shows `error` that error's status.
pub fn refusal(error: &Error, page: Response) -> Response {
    let retry = matches!(error, Error::RateLimited(_)).then_some([("retry-after", "60")]);
    (status_of(error), retry, page).into_response()
}

//! The one way to add a route. It takes only a handler whose types can be described.

use std::sync::Arc;

use axum::handler::Handler;
use axum::routing::{MethodFilter, on};
use axum::{Extension, Router};

use super::openapi::{self, RouteEntry, Signature};
use crate::service::Service;

#[derive(Default)]
pub struct ApiRouter {
    router: Router<Arc<Service>>,
    table: Vec<RouteEntry>,
    keyless: bool,
}

macro_rules! methods {
    ($($method:ident $filter:ident),*) => {$(
        pub fn $method<H, T: 'static>(mut self, path: &'static str, id: &'static str, summary: &'static str, handler: H) -> Self
        where
            H: Handler<T, Arc<Service>> + Signature<T>,
        {
            let (method, needs_key) = (stringify!($method), !self.keyless);
            self.table.push(RouteEntry { method, path, id, summary, needs_key, describe: H::describe });
            self.router = self.router.route(path, on(MethodFilter::$filter, handler));
            self
        }
    )*};
}

impl ApiRouter {
    methods!(get GET, post POST, put PUT, patch PATCH, delete DELETE);

    /// Another spelling of a GET route that is described already.
    pub fn with_trailing_slash<T: 'static>(self, path: &'static str, handler: impl Handler<T, Arc<Service>>) -> Self {
        let described = |route: &RouteEntry| route.method == "get" && path.strip_suffix('/') == Some(route.path);
        assert!(self.table.iter().any(described), "{path} has no description");
        Self { router: self.router.route(path, on(MethodFilter::GET, handler)), ..self }
    }

    /// Serves the description of all the routes at `path`.
    pub fn with_description(mut self, path: &'static str) -> Router<Arc<Service>> {
        // The document is in the table that it is made from, and only its own route should carry it.
        let others = std::mem::take(&mut self.router);
        let Self { router, table, .. } = self.get(path, "getOpenApi", "Read this description", openapi::serve);
        others.merge(router.layer(Extension(Arc::<[RouteEntry]>::from(table))))
    }

    /// Puts the key check on every route so far, and on none that follows.
    pub fn require_key(self, service: Arc<Service>) -> Self {
        let check = axum::middleware::from_fn_with_state(service, super::auth::require_key);
        Self { router: self.router.route_layer(check), keyless: true, ..self }
    }
}

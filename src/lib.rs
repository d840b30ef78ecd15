//! Errand, a self-hosted agent server. `docs/architecture.md` has the map: a module imports only
//! from the groups listed after its own.

pub mod cli;

pub mod api;
pub mod editor;
pub mod relay;

mod web;

pub mod service;

pub mod agent;
pub mod webhook;

pub mod tools;
pub mod turn;

pub mod browser;
pub mod mcp;
pub mod provider;

pub mod sandbox;
pub mod store;
pub mod traces;

pub mod metrics;
pub mod net;

pub mod sources;

pub mod schema;
pub mod session;
pub mod view;

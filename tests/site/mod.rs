//! A small shop on loopback, built as real sites are, and a second site whose widget it frames.
//!
//! | Path | Has |
//! |---|---|
//! | `/` | Rendered by script: a consent dialog, `#hero-cta` (replaced by `rerender()` and by a click on `#billing`), plans in shadow roots, a cross-site frame, lazy reviews |
//! | `/tall` | 30,000 px in numbered bands |
//! | `/controls`, `/dialogs`, `/widget`, `/login` | Form controls; native dialogs, popups and a download; the framed widget; a sign-in form |
//! | `/strict` | A content security policy that forbids nearly everything |
//! | `/echo`, `/redirect?URL`, `/status/N`, `/never`, `/report.csv` | The request's headers; a 302; that status; no answer; an attachment |

use std::collections::HashMap;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{Html, IntoResponse, Response};
use axum::{Json, Router};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::task::JoinSet;

pub const PASSWORD: &str = "staging-pass-71";
pub const COOKIE: &str = "preview-cookie-52";
pub const TOKEN: &str = "bypass-token-93";

/// A request that one of the two sites received.
#[derive(Clone, Debug)]
pub struct Visit {
    pub path: String,
    pub query: String,
    pub headers: HeaderMap,
}

#[derive(Default)]
struct Server {
    partner: String,
    needs_login: bool,
    visits: Mutex<Vec<Visit>>,
    added: Mutex<HashMap<String, String>>,
}

pub struct Site {
    /// `http://127.0.0.1:PORT`
    pub origin: String,
    /// `http://localhost:PORT`, which is another site to a browser.
    pub partner: String,
    servers: [Arc<Server>; 2],
    _tasks: JoinSet<()>,
}

impl Site {
    pub async fn start() -> Self {
        Self::serve(false).await
    }

    /// The shop answers 401 without the credentials of [`Site::auth`].
    pub async fn behind_login() -> Self {
        Self::serve(true).await
    }

    async fn serve(needs_login: bool) -> Self {
        let listeners =
            [TcpListener::bind("127.0.0.1:0").await.unwrap(), TcpListener::bind("127.0.0.1:0").await.unwrap()];
        let origin = format!("http://{}", listeners[0].local_addr().unwrap());
        let partner = format!("http://localhost:{}", listeners[1].local_addr().unwrap().port());
        let servers = [needs_login, false]
            .map(|needs_login| Arc::new(Server { partner: partner.clone(), needs_login, ..Server::default() }));
        let mut tasks = JoinSet::new();
        for (listener, server) in listeners.into_iter().zip(servers.clone()) {
            tasks.spawn(async move {
                axum::serve(listener, Router::new().fallback(answer).with_state(server)).await.unwrap()
            });
        }
        Self { origin, partner, servers, _tasks: tasks }
    }

    pub fn url(&self, path: &str) -> String {
        format!("{}{path}", self.origin)
    }

    /// The value of `ERRAND_ALLOW_PRIVATE` that lets an agent reach both sites, and nothing else.
    pub fn allowance(&self) -> String {
        [&self.origin, &self.partner].map(|origin| origin.replace("http://", "agent=")).join(",")
    }

    /// A session's `siteAuth` for the shop.
    pub fn auth(&self) -> Value {
        json!([{
            "origin": self.origin,
            "basic": {"username": "team", "password": PASSWORD},
            "headers": {"X-Bypass": TOKEN},
            "cookies": {"preview": COOKIE},
        }])
    }

    /// Serves `body` at `path` on both sites from now on, also in place of a page of theirs.
    /// `{{partner}}` stands for the second site.
    pub fn add(&self, path: &str, body: &str) {
        for server in &self.servers {
            server.added.lock().insert(path.into(), body.into());
        }
    }

    /// Puts `markup`, such as a script tag, in the head of the home page.
    pub fn embed(&self, markup: &str) {
        self.add("/", &include_str!("home.html").replace("</head>", &format!("{markup}</head>")));
    }

    pub fn visits(&self) -> Vec<Visit> {
        self.servers[0].visits.lock().clone()
    }

    pub fn partner_visits(&self) -> Vec<Visit> {
        self.servers[1].visits.lock().clone()
    }
}

async fn answer(State(server): State<Arc<Server>>, request: Request) -> Response {
    let (path, headers) = (request.uri().path().to_owned(), request.headers().clone());
    let query = request.uri().query().unwrap_or_default().into();
    server.visits.lock().push(Visit { path: path.clone(), query, headers: headers.clone() });
    let has = |name: &str, part: &str| headers.get(name).is_some_and(|value| value.to_str().unwrap().contains(part));
    let signed_in =
        has("authorization", "Basic dGVhbTpzdGFnaW5nLXBhc3MtNzE=") && has("cookie", COOKIE) && has("x-bypass", TOKEN);
    if server.needs_login && !signed_in {
        return (StatusCode::UNAUTHORIZED, [(header::WWW_AUTHENTICATE, "Basic realm=\"staging\"")], "Sign in")
            .into_response();
    }
    let media_type = mime_guess::from_path(&path).first_raw().unwrap_or("text/html; charset=utf-8");
    let file = |body: &str| {
        ([(header::CONTENT_TYPE, media_type)], body.replace("{{partner}}", &server.partner)).into_response()
    };
    if let Some(body) = server.added.lock().get(&path) {
        return file(body);
    }
    match path.as_str() {
        "/" => file(include_str!("home.html")),
        "/shop.js" => file(include_str!("shop.js")),
        "/tall" => file(include_str!("tall.html")),
        "/controls" => file(include_str!("controls.html")),
        "/dialogs" => file(include_str!("dialogs.html")),
        "/widget" => file(include_str!("widget.html")),
        "/login" => {
            file("<title>Sign in</title><form><input name=user><input type=password><button>Sign in</button></form>")
        }
        "/api/plans" => Json(json!([{"name": "Starter", "price": 9}, {"name": "Team", "price": 29}])).into_response(),
        "/api/reviews" => Json(json!(["Fresh every week", "Best beans in town"])).into_response(),
        "/strict" => {
            let policy = [(header::CONTENT_SECURITY_POLICY, "default-src 'none'; require-trusted-types-for 'script'")];
            (policy, Html("<title>Strict</title><h1>Locked down</h1><input type=checkbox>")).into_response()
        }
        "/echo" => Html(format!("<title>Echo</title><pre>{headers:#?}</pre>")).into_response(),
        "/redirect" => (StatusCode::FOUND, [(header::LOCATION, request.uri().query().unwrap())]).into_response(),
        "/report.csv" => ([(header::CONTENT_DISPOSITION, "attachment")], "a,b\n1,2\n").into_response(),
        "/never" => std::future::pending().await,
        _ => path.strip_prefix("/status/").map_or(StatusCode::NOT_FOUND, |code| code.parse().unwrap()).into_response(),
    }
}

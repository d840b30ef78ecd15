//! Kills the server at seeded moments under mixed load, then holds it to all that anyone was told.
//!
//! `CRASH_KILLS` (30) and `CRASH_SEED` (1) vary it. The seed fixes each client's and each job's choices and the
//! distance between kills; how they interleave is up to the machine.

mod audit;
mod batches;
mod client;
mod team;
mod world;

use std::sync::Arc;
use std::time::Duration;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use rustix::process::Signal;
use tokio::sync::watch;
use tokio::task::JoinSet;

use self::client::{Client, Stage};
use self::world::World;
use super::{ask, assert_sound, begin, done, model, query};
use crate::standin::Gate;
use crate::support::{App, assert_has, soon};

const CLIENTS: u64 = 9;

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().unwrap())
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn nothing_accepted_is_lost_whenever_the_server_is_killed() {
    let (wanted, seed) = (setting("CRASH_KILLS", 30), setting("CRASH_SEED", 1));
    let world = Arc::new(World::start(seed).await);
    let relayed = world.unattended().to_string();
    let own = [
        ("ERRAND_CONTEXT_WINDOW", "8000"),
        ("ERRAND_MAX_RUNS", "7"),
        ("ERRAND_LOG", "error"),
        ("ERRAND_RELAY_SESSION", &relayed),
        ("ERRAND_RELAY_TURNS_PER_HOUR", "100000"),
    ];
    let settings = [&own[..], &world.slack.settings(), &world.linear.settings()].concat();
    let mut app = App::with(&world.model, &settings).await;
    let (stage, mut clients) = (watch::Sender::new(Stage::default()), JoinSet::new());
    for number in 0..CLIENTS {
        clients.spawn(Client::new(world.clone(), stage.subscribe(), seed, number).work(number));
    }

    let (mut rng, mut kills) = (StdRng::seed_from_u64(seed), 0);
    while kills < wanted || !world.unexercised().is_empty() {
        assert!(kills < wanted + 300, "the load never reached {:?}", world.unexercised());
        stage.send_modify(|stage| stage.url = Some(app.url.clone()));
        tokio::select! {
            () = world.after(rng.random_range(0..24)) => {}
            _ = clients.join_next() => panic!("a client failed"),
        }
        std::thread::sleep(Duration::from_micros(rng.random_range(0..3000)));
        stage.send_modify(|stage| stage.url = None);
        app.signal(Signal::KILL).await;
        if rng.random_ratio(1, 10) {
            // One more, somewhere in its recovery.
            let mut starting = app.command(&["serve", "--listen", "127.0.0.1:0"]);
            let mut starting = starting.stderr(std::process::Stdio::null()).spawn().unwrap();
            tokio::time::sleep(Duration::from_millis(rng.random_range(0..40))).await;
            starting.kill().await.unwrap();
        }
        app.launch().await;
        kills += 1;
    }

    stage.send_replace(Stage { url: Some(app.url.clone()), is_over: true });
    let summary = audit::check(&app, &world, &soon(clients.join_all()).await).await;
    assert_sound(&app);
    assert!(!app.log().contains("ERROR") && !app.log().contains("panicked"));
    println!("seed {seed}, {kills} kills: {summary}");
}

#[tokio::test]
async fn a_run_that_ten_crashes_find_in_the_same_place_is_ended() {
    let never = Gate::new();
    let model = model(move |seen| if seen.mentions("Ask.") { ask() } else { done().held(&never) }).await;
    let mut app = App::start(&model).await;
    let parked = begin(&app, "Ask.", serde_json::json!({})).await;
    parked.stream(&app).await.until("input.requested").await;
    let stuck = begin(&app, "Hang.", serde_json::json!({})).await;
    // Two probes and the question come first. Clean stops do not count.
    for start in 0..13 {
        model.wait_for_requests(4 + start).await;
        assert_eq!(stuck.status(&app).await["activeRunId"], stuck.receipt["runId"]);
        if start < 3 { app.restart().await } else { app.crash_and_restart().await }
    }
    let end = stuck.end(&app).await;
    assert_eq!([&end["outcome"], &end["deliverable"]["status"]], ["errored", "failed"]);
    assert_has(&end["error"], "10 unclean restarts");
    assert_eq!(parked.status(&app).await["pendingInput"]["question"], "Which one?");
    assert_eq!(query::<i64>(&app, "SELECT count(*) FROM turns WHERE state = 'done'"), 1);
}

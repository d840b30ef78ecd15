//! Lets a turn tell the time that its tools wait for a shell or a browser from the time that they work.

use tokio::sync::watch;

tokio::task_local! {
    /// The counts of how many futures of the task wait for a slot, one for each enclosing [`counted`].
    static WAITING: Vec<watch::Sender<u32>>;
}

/// Runs `work`, and keeps in `count` how many of its futures are inside [`for_slot`].
pub async fn counted<T>(count: watch::Sender<u32>, work: impl Future<Output = T>) -> T {
    let mut counts = WAITING.try_with(Vec::clone).unwrap_or_default();
    counts.push(count);
    WAITING.scope(counts, work).await
}

pub async fn for_slot<T>(slot: impl Future<Output = T>) -> T {
    struct Counted(watch::Sender<u32>);
    impl Drop for Counted {
        fn drop(&mut self) {
            self.0.send_modify(|count| *count -= 1);
        }
    }
    let raise = |count: &watch::Sender<u32>| {
        count.send_modify(|count| *count += 1);
        Counted(count.clone())
    };
    let _counted = WAITING.try_with(|counts| counts.iter().map(raise).collect::<Vec<_>>());
    slot.await
}

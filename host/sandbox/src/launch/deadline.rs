//! A deadline is a time after which a task's processes must not run. It can be put off until it has
//! come.
//!
//! On Linux it is also a kernel timer that each keeper watches, so it holds while the host is frozen.

use std::io;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use parking_lot::Mutex;
use rustix::time::{ClockId, clock_gettime};

#[derive(Clone, Debug)]
pub struct Deadline(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    at: Mutex<Duration>,
    #[cfg(target_os = "linux")]
    timer: std::os::fd::OwnedFd,
}

impl Deadline {
    pub fn after(time: Duration) -> io::Result<Self> {
        let deadline = Self(Arc::new(Shared {
            at: Mutex::new(Duration::MAX),
            #[cfg(target_os = "linux")]
            timer: rustix::time::timerfd_create(
                rustix::time::TimerfdClockId::Boottime,
                rustix::time::TimerfdFlags::CLOEXEC,
            )?,
        }));
        deadline.move_to(Self::now() + time);
        Ok(deadline)
    }

    /// Returns the time on a clock that runs on while the machine sleeps.
    pub fn now() -> Duration {
        #[cfg(target_os = "linux")]
        let clock = ClockId::Boottime;
        #[cfg(not(target_os = "linux"))]
        let clock = ClockId::Monotonic;
        clock_gettime(clock).try_into().unwrap_or_default()
    }

    /// Moves the deadline, unless it has passed.
    pub fn move_to(&self, time: Duration) {
        let mut at = self.0.at.lock();
        if *at > Self::now() {
            *at = time;
            #[cfg(target_os = "linux")]
            self.set_timer(time + HEAD_START);
        }
    }

    pub fn has_passed(&self) -> bool {
        *self.0.at.lock() <= Self::now()
    }

    /// Waits until the deadline has passed. The future reads the clock whenever it is polled. So
    /// after a freeze, it is ready before whatever follows it in a biased `select!`.
    pub async fn passed(&self) {
        let mut ticks = tokio::time::interval(LOOK_EVERY);
        std::future::poll_fn(|context| {
            if self.has_passed() {
                return Poll::Ready(());
            }
            while ticks.poll_tick(context).is_ready() {}
            Poll::Pending
        })
        .await
    }

    /// Returns a descriptor that becomes readable when the time is up.
    #[cfg(target_os = "linux")]
    pub(super) fn timer(&self) -> std::os::fd::RawFd {
        std::os::fd::AsRawFd::as_raw_fd(&self.0.timer)
    }

    #[cfg(target_os = "linux")]
    fn set_timer(&self, time: Duration) {
        use rustix::time::{Itimerspec, TimerfdTimerFlags, timerfd_settime};
        let it_value = time.try_into().unwrap_or_default();
        let once = Itimerspec { it_interval: Default::default(), it_value };
        _ = timerfd_settime(&self.0.timer, TimerfdTimerFlags::ABSTIME, &once);
    }
}

/// A host that is awake gets this long to stop its agent in good order.
#[cfg(target_os = "linux")]
const HEAD_START: Duration = Duration::from_millis(500);
const LOOK_EVERY: Duration = Duration::from_millis(200);

//! The sampling profiler.

use super::{Lua, Result};

/// Where a state's time went.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Profile {
    /// The hottest functions and lines, for people.
    pub summary: String,
    /// For flame graph tools: on each line, functions between semicolons and then microseconds.
    pub folded: String,
}

impl Lua {
    /// Starts to sample where time goes, in all threads of the state. A running profile goes on.
    ///
    /// ```
    /// use std::{thread::sleep, time::Duration};
    ///
    /// let lua = perilune::Lua::new();
    /// lua.globals().set("nap", lua.create_function(|_, ()| Ok(sleep(Duration::from_millis(30))))?)?;
    /// lua.start_profile();
    /// lua.load("local function rest() nap() end rest()").set_name("=app").exec()?;
    /// assert!(lua.stop_profile()?.folded.contains("main chunk (app);rest (app:1);nap [C] "));
    /// # Ok::<(), perilune::Error>(())
    /// ```
    pub fn start_profile(&self) {
        self.peek(|context| context.vm().start_profiler());
    }

    /// Ends the profile. It is empty if none was running.
    pub fn stop_profile(&self) -> Result<Profile> {
        self.run(|context| {
            let profile = context.vm().stop_profiler();
            let texts =
                context.check(context.vm().allocating(|_| Ok([profile.summary()?, profile.folded()?])))?;
            let [summary, folded] = texts.map(|text| String::from_utf8_lossy(&text).into_owned());
            Ok(Profile { summary, folded })
        })
    }
}

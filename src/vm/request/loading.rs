//! Runs a module outside any request, with frozen globals open to it.
//!
//! `Kept::Loading` lists what the loads in progress have set aside: requests, which only need
//! keeping alive, and thawed objects, which the outermost load freezes again.

use super::view::change_view;
use crate::heap::{FROZEN, Gc, Table, Value};
use crate::vm::{Kept, LuaResult, Stack, Vm};

impl Vm {
    fn set_aside(&self, value: Value) -> LuaResult<()> {
        let kept = self.kept(Kept::Loading);
        let list = match kept.get().as_table() {
            Some(list) => list,
            None => self.allocating_with([value, Value::NIL, Value::NIL], |heap| heap.new_table(0, 0))?,
        };
        kept.set(list.into());
        self.raw_set(list, Value::count(self.heap.length(list) + 1), value)
    }

    /// While a module loads, makes a frozen table or function writable until loading ends.
    pub fn thaw(&self, value: Value) -> LuaResult<()> {
        if let Some(object) = value.as_object().filter(|object| object.has(FROZEN))
            && self.requests.loads.get() > 0
        {
            self.set_aside(value)?;
            object.lower(FROZEN);
        }
        Ok(())
    }

    /// Whether a module that fails now may only have been cut short by its request.
    pub fn is_in_request(&self) -> bool {
        self.charged().is_some() || self.stopping().is_some()
    }

    /// Freezes the thawed objects, and all that modules have put into them.
    fn freeze_thawed(&self, list: Gc<Table>) -> bool {
        let thawed = || list.items().iter().map(|item| item.get()).filter(|item| item.as_request().is_none());
        if thawed().next().is_none() {
            return true;
        }
        let froze = self.try_freeze(thawed()).is_ok();
        thawed().filter_map(Value::as_object).for_each(|object| object.raise(FROZEN));
        froze
    }
}

impl Stack<'_> {
    /// Runs `load` for `require`. The request's budgets still apply. `loaded` is `package.loaded`.
    pub fn loading<T>(self, loaded: Value, load: impl FnOnce() -> LuaResult<T>) -> LuaResult<T> {
        let Self { vm, thread } = self;
        let (request, globals) = (thread.current_request(), thread.globals.get());
        if let Some(request) = request {
            vm.set_aside(request.into())?;
        }
        change_view(request, None);
        thread.request.set(Value::NIL);
        vm.requests.loads.update(|loads| loads + 1);
        let result = vm.thaw(globals.into()).and_then(|()| vm.thaw(loaded)).and_then(|()| load());
        vm.requests.loads.update(|loads| loads - 1);
        thread.request.set(request.into());
        change_view(None, request);
        if vm.requests.loads.get() == 0
            && let Some(list) = vm.kept(Kept::Loading).replace(Value::NIL).as_table()
            && !vm.freeze_thawed(list)
            && result.is_ok()
        {
            return Err(vm.out_of_memory());
        }
        result
    }
}

//! One QuickJS engine for one run, with its limits and `halt`. QuickJS has no I/O unless the host adds it.
//!
//! Only a worker may call this: a run that passes its time limit can end the process.

use std::{
    cell::{Cell, OnceCell},
    rc::Rc,
    time::Duration,
};

use doorstep_core::middleware::{CHAIN_TIME_LIMIT, Stop};
use rquickjs::{
    Coerced, Context, Ctx, Exception, Function, Object, Runtime, Value, context::EvalOptions, function::Opt,
};

use super::{
    failure::{self, FILE, MEMORY_MIB, STACK_MIB, ScriptError, TIME},
    numbers, os,
};

/// The engine looks at the limit only between steps of the script, and can then name the line. If it has not done so
/// this much later, it is inside a built-in, and a signal ends the process.
const GRACE: Duration = Duration::from_millis(100);

pub(super) struct Sandbox<'a, 'js> {
    pub ctx: Ctx<'js>,
    /// The functions that `prelude.js` gives back.
    pub prelude: Object<'js>,
    source: &'a str,
    watch: &'a Watch,
}

/// Kept outside the engine, so that a script cannot undo it by catching an exception.
#[derive(Default)]
struct Watch {
    halt: OnceCell<String>,
    /// On the thread's CPU clock.
    deadline: OnceCell<Duration>,
    timed_out: Cell<bool>,
}

impl Watch {
    fn interrupts(&self) -> bool {
        self.timed_out.set(self.deadline.get().is_some_and(|deadline| os::cpu_time() >= *deadline));
        self.timed_out.get() || self.halt.get().is_some()
    }
}

pub(super) fn run<T>(source: &str, work: impl Fn(&Sandbox) -> Result<T, ScriptError>) -> Result<T, Stop> {
    let first = run_once(source, false, &work);
    // A thrown value that is not an Error has no stack. A hook can see where it came from, but that hook would cost the
    // stack of a limit's error, so it gets a run of its own. A script has no effects to repeat.
    match &first {
        Err(Stop::Crash(crash)) if crash.kind == failure::THROW && crash.stacktrace.is_empty() => {
            match run_once(source, true, &work) {
                Err(Stop::Crash(traced)) if traced.reason.starts_with(&crash.reason) => Err(Stop::Crash(traced)),
                _ => first,
            }
        }
        _ => first,
    }
}

fn run_once<T>(source: &str, traced: bool, work: &impl Fn(&Sandbox) -> Result<T, ScriptError>) -> Result<T, Stop> {
    let no_engine = |error| Stop::Retry(format!("could not start the script engine: {error}"));
    // For reading the activity. `load` then sets the script's own.
    os::end_after_cpu_time(Some(CHAIN_TIME_LIMIT));
    let watch = Rc::new(Watch::default());
    let runtime = Runtime::new().map_err(no_engine)?;
    runtime.set_memory_limit(MEMORY_MIB << 20);
    runtime.set_max_stack_size(STACK_MIB << 20);
    let watcher = watch.clone();
    runtime.set_interrupt_handler(Some(Box::new(move || watcher.interrupts())));
    let result = Context::full(&runtime).map_err(no_engine)?.with(|ctx| {
        let prelude = furnish(&ctx, watch.clone(), traced).map_err(no_engine)?;
        let sandbox = Sandbox { ctx, prelude, source, watch: &watch };
        work(&sandbox).map_err(|failure| failure.into_stop(&sandbox.ctx, &sandbox.prelude, watch.timed_out.get()))
    });
    os::end_after_cpu_time(None);
    watch.halt.get().map_or(result, |reason| Err(Stop::Halt(reason.clone())))
}

fn furnish<'js>(ctx: &Ctx<'js>, watch: Rc<Watch>, traced: bool) -> rquickjs::Result<Object<'js>> {
    let halt = Function::new(ctx.clone(), move |ctx: Ctx<'js>, Opt(reason): Opt<Value<'js>>| {
        let reason = reason.filter(|reason| !reason.is_undefined()).and_then(|reason| failure::text(&ctx, reason));
        watch.halt.get_or_init(|| reason.unwrap_or_else(|| "the script gave no reason".into()));
        Err::<(), _>(Exception::throw_message(&ctx, "halted"))
    })?;
    ctx.globals().set("halt", halt)?;
    let fits = Function::new(ctx.clone(), |text: Coerced<String>| numbers::as_double(&text).is_some())?;
    ctx.eval::<Function, _>(include_str!("prelude.js"))?.call((fits, traced))
}

impl<'js> Sandbox<'_, 'js> {
    /// Starts the clock, runs the script's top level, and gives its `transform`.
    pub fn load(&self) -> Result<Function<'js>, ScriptError> {
        self.watch.deadline.get_or_init(|| os::cpu_time() + TIME);
        os::end_after_cpu_time(Some(TIME + GRACE));
        let mut options = EvalOptions::default();
        options.filename = Some(FILE.into());
        self.ctx.eval_with_options::<Value, _>(self.source, options)?;
        // Evaluated, because a `const` is not a property of the global object.
        let found: Option<Function> = self.ctx.eval("typeof transform === 'function' ? transform : null")?;
        let refusal = |why: &str| Err(ScriptError::Refused(why.into()));
        let Some(transform) = found else {
            return refusal("the script must define `function transform(activity, channel)`");
        };
        if self.kind_of(&transform)? != "Function" {
            return refusal("`transform` cannot be async or a generator");
        }
        Ok(transform)
    }

    /// The name that `Object.prototype.toString` gives, or `raw` for what `JSON.rawJSON` made.
    pub fn kind_of(&self, object: &Object<'js>) -> rquickjs::Result<String> {
        self.prelude.get::<_, Function>("kindOf")?.call((object.clone(),))
    }
}

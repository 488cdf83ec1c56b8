//! Troubles that are particular to nginx and to Neovim.

use vmscope_model::*;

use crate::survey::{LARGE, NOTABLE, Spot, Stake, Survey, per_line};

fn runs_in(survey: &Survey<'_>, spot: &Spot, programs: &[&str]) -> bool {
    let command = survey.profile.process_of(spot.context.thread).command.first();
    let program = command.and_then(|word| word.split([' ', ':']).next()?.rsplit('/').next());
    program.is_some_and(|program| programs.contains(&program))
}

fn is_in_nginx(survey: &Survey<'_>, spot: &Spot) -> bool {
    runs_in(survey, spot, &["nginx", "openresty"])
}

pub fn uncached_regex(survey: &Survey<'_>) -> Option<Finding> {
    let compiles = |spot: &&Spot| {
        let name = survey.callee_name(spot);
        name.contains("compile_regex")
            || name.contains("destroy_regex")
            || name.contains("compile_replace")
    };
    let stake = survey.open().filter(compiles).filter(|spot| is_in_nginx(survey, spot)).collect();
    survey.explain(stake, NOTABLE).map(|found| Finding {
        rule: "uncached-regex",
        title: "ngx.re compiles its regular expression at each call".into(),
        advice: "Add the options \"jo\", as in `ngx.re.match(text, pattern, \"jo\")`: `o` keeps the \
                 compiled pattern. If it has them, its text varies, or there are more patterns than \
                 lua_regex_cache_max_entries."
            .into(),
        ..found
    })
}

pub fn no_connection_pool(survey: &Survey<'_>) -> Option<Finding> {
    let is_call = |spot: &Spot, ends: &[&str]| {
        let name = survey.callee_name(spot);
        let last = name.rsplit(['.', ':']).next().and_then(|it| it.split(' ').next());
        last.is_some_and(|last| ends.contains(&last)) && is_in_nginx(survey, spot)
    };
    // A connection from the pool takes no system call, and no wait.
    let is_new = |spot: &&Spot| {
        is_call(spot, &["connect", "sslhandshake"])
            && spot.context.activity.is_some_and(|it| it.contains("kernel"))
    };
    let mut stake: Stake<'_> = survey.open().filter(is_new).collect();
    let opening = stake.time();
    let place = stake.ranked(|spot| spot.line).first().map(|(line, _)| *line);
    stake.0.extend(survey.open().filter(|spot| is_call(spot, &["close"])));
    let on_cpu = survey.matters(opening, NOTABLE).then(|| survey.explain(stake, NOTABLE));
    let on_cpu = on_cpu.flatten().map(|found| Finding { place, ..found });
    let in_waits = || {
        let waits = survey.of_other_metric(survey.profile.metric(Metric::WAITED));
        let stake =
            waits.off_cpu().filter(|spot| is_call(spot, &["connect", "sslhandshake"])).collect();
        let found = waits.explain(stake, 2.0 * LARGE)?;
        let evidence =
            vec![format!("{:.0}% of all waiting is for a new connection.", 100.0 * found.share)];
        Some(Finding { evidence, related: Vec::new(), ..found })
    };
    on_cpu.or_else(in_waits).map(|found| Finding {
        rule: "no-connection-pool",
        title: "A new connection is opened for each use".into(),
        advice: "End with `socket:setkeepalive()` and not with `close()`, or with the client's own \
                 `set_keepalive`, so that the next `connect` takes it from the pool. If that is done, \
                 raise `pool_size`, and check that the peer keeps connections open."
            .into(),
        ..found
    })
}

pub fn blocking_call(survey: &Survey<'_>) -> Vec<Finding> {
    let is_starting = |spot: &Spot| {
        let mut own = survey.frames(spot).map(|frame| survey.name(frame.function));
        // A script of `nvim -l` is no start-up, and neither is a wait for the user's keys.
        let command = &survey.profile.process_of(spot.context.thread).command;
        let awaits_user =
            ["input", "getchar", "confirm"].iter().any(|it| survey.callee_name(spot).contains(it));
        runs_in(survey, spot, &["nvim"])
            && !command.iter().any(|word| word == "-l")
            && !awaits_user
            && own.any(|name| name == "main chunk")
    };
    // A thread of the pool, which may block, has a state of its own and no request.
    let is_serving = |spot: &Spot| is_in_nginx(survey, spot) && spot.context.span.is_some();
    let blocked = survey
        .off_cpu()
        .filter(|spot| spot.state() == State::Waiting && (is_serving(spot) || is_starting(spot)));
    let finding = |place: SourcePlace, stake: Stake<'_>| {
        let (callee, is_server) = (survey.callee_name(stake.0[0]), is_serving(stake.0[0]));
        let callee = if callee.is_empty() { survey.name(place.function) } else { callee };
        let (what, advice) = match is_server {
            true => (
                "nginx's event loop",
                "While it waits, every other request of this worker waits too. Use what yields: \
                 ngx.sleep, a cosocket client such as lua-resty-http, ngx.pipe for a command, or \
                 ngx.run_worker_thread for the rest.",
            ),
            false => (
                "Neovim's start-up",
                "Do it when its result is first needed, or let it run in the background: \
                 `vim.system(command, {}, on_exit)` and the callbacks of `vim.uv` do not wait.",
            ),
        };
        let found = survey.explain(stake, NOTABLE)?;
        Some(Finding {
            rule: "blocking-call",
            title: format!("{callee} blocks {what}"),
            advice: advice.into(),
            ..found
        })
    };
    per_line(blocked, &finding)
}

-module(current_formatter).
-behaviour(eflambe_output_formatter).

-export([extension/0, init/1, handle_trace_event/2, finalize/2]).

extension() -> {ok, <<"term">>}.
init(Options) -> {ok, {Options, []}}.
handle_trace_event(Event, {Options, Events}) -> {ok, {Options, [Event | Events]}}.
finalize(return, {Options, Events}) -> {ok, term_to_binary({Options, lists:reverse(Events)})}.

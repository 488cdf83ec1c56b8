-module(older_formatter).
-behaviour(eflambe_output_formatter).

-export([extension/0, init/2, handle_trace_event/2, finalize/2]).

extension() -> {ok, <<"old">>}.
init(Filename, _Options) -> {ok, {Filename, []}}.
handle_trace_event(Event, {Filename, Tags}) -> {ok, {Filename, [element(3, Event) | Tags]}}.

finalize(Options, {Filename, Tags} = State) ->
    ok = file:write_file(Filename, term_to_binary({Options, lists:reverse(Tags)}), [exclusive]),
    {ok, State}.

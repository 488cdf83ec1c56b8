%% @doc The trace messages as they are, one to a line.
-module(eflambe_plain).
-behaviour(eflambe_output_formatter).

-export([extension/0, init/1, handle_trace_event/2, finalize/2]).

-spec extension() -> {ok, binary()}.
extension() -> {ok, <<"txt">>}.

-spec init(eflambe:options()) -> {ok, binary()}.
init(_Options) -> {ok, <<>>}.

-spec handle_trace_event(term(), binary()) -> {ok, binary()}.
handle_trace_event(Event, Text) ->
    {ok, <<Text/binary, (list_to_binary(io_lib:write(Event, [{encoding, latin1}])))/binary, $\n>>}.

-spec finalize(term(), binary()) -> {ok, iodata()}.
finalize(_How, Text) -> {ok, Text}.

%% @doc A module that turns trace messages into a profile, for the `output_format' option.
%%
%% A formatter exports `init/1', as since eflambe 0.3, or else `init/2', as before that.
-module(eflambe_output_formatter).

%% The extension of its files, without the dot.
-callback extension() -> {ok, binary()}.

%% The options hold `{pid, Pid}', the process that makes the call.
-callback init(eflambe:options()) -> {ok, State :: term()}.

%% A formatter that starts this way writes the file itself.
-callback init(file:filename_all(), eflambe:options()) -> {ok, State :: term()}.

%% Gets each `trace_ts' message, in order.
-callback handle_trace_event(Event :: term(), State :: term()) -> {ok, State :: term()}.

%% After `init/1' it gets `return' and gives the text. After `init/2' it gets the options, writes
%% the file and gives its state.
-callback finalize(return | file | eflambe:options(), State :: term()) -> {ok, term()}.

-optional_callbacks([init/1, init/2]).

%% @private Starts the sampler, in circumstances from which it can learn the layout of a process.
-module(vmscope_sampler).

-export([start/1]).

%% @doc Takes `rate' and `least_rate', in hertz, `native', `wall', `alloc' and `heap'. With
%% `recorder', samples go straight to `vmscope record'.
-spec start(vmscope_session:options()) ->
    {ok, vmscope_session:session()} | {error, {cannot_sample, binary()}}.
start(Options) ->
    case vmscope_specimen:show() of
        ok ->
            _ = vmscope_nif:has_symbols() orelse vmscope_rehearsal:run(),
            %% Where this fails, samples lack the sizes of mailboxes, heaps and binaries.
            _ = vmscope_exhibits:show(),
            calibrate_and_start(Options);
        {error, Why} ->
            {error, {cannot_sample, Why}}
    end.

calibrate_and_start(Options) ->
    Md5 = ?MODULE:module_info(md5),
    Kinds = [schedulers, dirty_cpu_schedulers, dirty_io_schedulers],
    Schedulers = lists:sum([erlang:system_info(Kind) || Kind <- Kinds]),
    %% The call loads it.
    Asked = Options#{examples => vmscope_instructions:module_info(module)},
    %% Leaves an address in this module as the place where the process last went on.
    true = erlang:yield(),
    case vmscope_nif:start_sampler(Asked#{caller => {?MODULE, Md5, ?LINE, Schedulers}}) of
        {ok, Session} -> {ok, Session};
        {error, Why} -> {error, {cannot_sample, Why}}
    end.

{application,vmscope,
             [{description,"Samples or traces Erlang and Elixir code into a vmscope recording"},
              {vsn,"0.1.0"},
              {registered,[vmscope_server]},
              {applications,[kernel,stdlib]},
              {modules,[vmscope_launch,vmscope_nif,vmscope_node,vmscope_notes,
                        vmscope_reach,vmscope_relay,vmscope_request,
                        vmscope_sampler,vmscope_session,vmscope_upload]},
              {licenses,["MIT"]}]}.

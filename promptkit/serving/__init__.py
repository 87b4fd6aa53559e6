"""Stand where a model provider would, on loopback.

`Player` answers from a recorded run and judges each request. `Proxy` forwards to the provider and records.

    with Player("native") as player:
        subprocess.run(["node", "agent.js"], env=os.environ | player.environment())
    player.result().raise_for_mismatch()
"""

"""The shapes of requests and replies in each model API.

`responses`, `messages` and `chat` each hold one `ModelApi`, and `registry` finds it by name or by address:

    address = address_of("https://api.anthropic.com/v1/messages")
    reply = parse_reply(address.api, response_text)

`content`, `entries` and `parts` hold what the three shape alike, and `websocket` follows one connection.
"""

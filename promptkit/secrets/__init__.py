"""Keep credentials and secrets out of what promptkit stores.

    Masker().headers({"Authorization": "Bearer abc", "Accept": "*/*"})  # {"accept": "*/*"}
    Secrets().hide("PASSWORD=swordfish")  # "PASSWORD=[REDACTED:password:…]"

Masking is always on, and removes the credentials that carried a request. Redaction is asked for, and replaces
the secrets within a conversation. Both go by the same `names` and `patterns`.
"""

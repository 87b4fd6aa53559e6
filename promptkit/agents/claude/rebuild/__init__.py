"""Rebuild the body of a request from the lines that it carried, and hold it against the request log.

    draft = RequestBuilder(files).build(files.points[-1])

The draft holds the body, and lists the places in it that are unknown or assumed.
"""

package remote

import "limitd/replication/link"

// EnoughReplies is the size at which an answer takes no more commands' replies. So only its last can be large.
const EnoughReplies = link.Small / 2

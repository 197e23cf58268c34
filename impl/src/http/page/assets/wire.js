// The types of the API's documents, as far as the page reads them. Times are RFC 3339.

/**
 * @typedef {"queued" | "suspended" | "starting" | "running" | "stopping"
 *   | "succeeded" | "failed" | "stopped" | "lost" | "abandoned"} Status
 */

/**
 * @typedef {object} Job
 * @property {number} id
 * @property {string | null} name
 * @property {number | null} parent
 * @property {number | null} partition
 * @property {string} key
 * @property {Status} status
 * @property {string | null} reason
 * @property {number | null} exit_code
 * @property {string} queued_at
 * @property {string | null} started_at
 * @property {string | null} finished_at
 * @property {string} executor
 * @property {string} pool
 * @property {string | null} template
 * @property {string | null} schedule
 * @property {string | null} scheduled_at
 * @property {string[]} env
 * @property {number} retries
 * @property {boolean} retry_lost
 * @property {string | null} timeout
 * @property {string} grace
 * @property {boolean} restartable
 * @property {boolean} application
 * @property {string | null} checkpoint
 * @property {Step[]} steps
 * @property {Attempt[]} attempts Oldest first, and never empty.
 * @property {Happening[]} timeline
 * @property {Job[]} children
 */

/**
 * @typedef {object} Attempt
 * @property {number} number
 * @property {{read: number, written: number, skipped: number} | null} counts
 * @property {string} origin
 * @property {Status} status
 * @property {string | null} reason
 * @property {number | null} exit_code
 * @property {string | null} started_at
 * @property {string | null} finished_at
 * @property {string | null} node
 * @property {string[]} [command] Left out if it is the same as that of the next attempt.
 * @property {string} [cwd]
 */

/**
 * @typedef {object} Happening
 * @property {string} at
 * @property {number} attempt
 * @property {string} what
 * @property {string | null} node
 * @property {string | null} why
 */

/**
 * @typedef {object} Schedule
 * @property {string} name
 * @property {string | null} cron
 * @property {string | null} every
 * @property {string | null} at
 * @property {string | null} tz
 * @property {string | null} start
 * @property {string | null} end
 * @property {string} overlap
 * @property {string | {all: number}} missed
 * @property {boolean} paused
 * @property {string | null} next
 * @property {string} executor
 * @property {string} pool
 * @property {string[] | null} command
 * @property {{first: string, last: string, reason: string}[]} skips
 */

/**
 * @typedef {object} NodeInfo
 * @property {string} name
 * @property {boolean} live
 * @property {string} seen_at
 * @property {number} clock_skew_ms
 * @property {string | null} address
 * @property {Record<string, number>} pools
 * @property {string[]} executors
 */

/**
 * @typedef {{name: string, partitions: number | null}} Step
 * @typedef {{jobs: Job[], next: number | null}} JobList
 * @typedef {{schedules: Schedule[], next: string | null}} ScheduleList
 * @typedef {{cause: string, waiting_for: string, since: string, next: string}} Why
 * @typedef {{name: string, slots: number, in_use: number, queued: number, oldest_queued_at: string | null}} Pool
 * @typedef {{stream: "stdout" | "stderr", dropped: number, base64: string}} Piece
 * @typedef {{pieces: Piece[], next: number, complete: boolean}} LogPage
 */

export {};

// Loops over RocksDB's C API, so that Go crosses into C once for many rows.
// A function that returns char* returns NULL, or an error for the caller to free.

#include <stdint.h>
#include <stdlib.h>

#include "rocksdb/c.h"

// A page is a run of rows: key length (4) | value length (4) | key | value.
// A row with this value length has no value, and deletes its key.
#define CHAINFOLLOW_DELETE UINT32_MAX

enum { CHAINFOLLOW_MAX_KEYS = 128 };

typedef rocksdb_column_family_handle_t chainfollow_family;

// The result of a look-up: no data if the key is absent. If pin is set, data
// stays valid until pin is destroyed.
typedef struct {
  const char* data;
  size_t size;
  rocksdb_pinnableslice_t* pin;
} chainfollow_value;

typedef struct {
  int found;
  chainfollow_value value;
  char* error;
} chainfollow_lookup;

// Copies a value that fits into buffer, and pins one that does not.
chainfollow_lookup chainfollow_get(rocksdb_t* db, rocksdb_readoptions_t* options, chainfollow_family* family,
                                   const char* key, size_t key_size, char* buffer, size_t capacity);

// Looks up the keys of a page of count rows. The values need releasing even after an error.
char* chainfollow_get_many(rocksdb_t* db, rocksdb_readoptions_t* options, chainfollow_family* family,
                           const char* page, size_t count, chainfollow_value* values);
void chainfollow_release(chainfollow_value* values, size_t count);

typedef struct chainfollow_scan chainfollow_scan;

// An empty bound is open.
chainfollow_scan* chainfollow_scan_open(rocksdb_t* db, const rocksdb_snapshot_t* snapshot, chainfollow_family* family,
                                        const char* start, size_t start_size, const char* end, size_t end_size,
                                        int reverse);

typedef struct {
  size_t size;  // of the rows written or, if none were, of the row that did not fit
  int rows, more;
  char* error;
} chainfollow_filled;

chainfollow_filled chainfollow_scan_fill(chainfollow_scan* scan, char* page, size_t capacity, int limit);
void chainfollow_scan_close(chainfollow_scan* scan);

void chainfollow_batch_add(rocksdb_writebatch_t* batch, chainfollow_family* family, const char* page, size_t size);
char* chainfollow_file_add(rocksdb_sstfilewriter_t* file, const char* page, size_t size);

// Gives the free pages of C's heap back to the system, where that takes asking.
void chainfollow_trim(void);

/* A folder whose new files appear together, or not at all. */
#ifndef LS_GRAPH_IMPORT_FOLDER_H
#define LS_GRAPH_IMPORT_FOLDER_H

#include "base/pool.h"

/* Zero it and set the first four fields. */
typedef struct ls_folder {
    const char *path;
    const char *source; /* a file that must not be replaced, or a folder none of whose files may be */
    ls_pool *pool;
    loomstep_error *err;
    bool created;
    char *staging;
    int count;
    const char **names;
} ls_folder;

/* Says where to write the file that will be `name`. */
loomstep_status ls_folder_add(ls_folder *folder, const char *name, const char **path);
/* Refuses a file that matches the shell pattern and is not being replaced, since it would pass for part of the set. */
loomstep_status ls_folder_refuse_leftovers(const ls_folder *folder, const char *pattern);
/* Moves the files into place, in the order they were added. */
loomstep_status ls_folder_commit(ls_folder *folder);
/* Removes whatever was not committed. */
void ls_folder_close(ls_folder *folder);

#endif

/* Output files that appear whole or not at all. Bytes go to a temporary file, which an exit or a fatal signal removes.
 */
#ifndef EXAMPLES_COMMON_OUTFILE_H
#define EXAMPLES_COMMON_OUTFILE_H

#include <stdbool.h>
#include <stdio.h>

/* "-" is standard output. It, a pipe or a device gets its bytes only at the commit too. Refuses with the cause. */
FILE *outfile_open(const char *path);
/* True for "-" and for every other name of standard output. A report then belongs on standard error. */
bool outfile_is_stdout(const char *path);
/* Closes the file and puts it in place, or refuses with the cause. */
void outfile_commit(FILE *file);
/* Closes the file and leaves the path as it was. */
void outfile_discard(FILE *file);

/* Write text from the input so that it stays text: in XML or HTML, as a JSON string, and as one CSV field that is
 * never a formula. */
void write_xml_text(FILE *file, const char *text);
void write_json_text(FILE *file, const char *text);
void write_csv_text(FILE *file, const char *text);

#endif

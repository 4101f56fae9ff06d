/* Each of these ends the program if it is not met. */
#pragma once

#include <lissom/lissom.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define EXPECT(condition) expect(condition, #condition, __LINE__)
#define OK(call) expect_error(call, NULL, __LINE__)
#define FAILS(call, words) expect_error(call, words, __LINE__)

static void expect(int condition, const char* text, int line) {
  if (condition) return;
  fprintf(stderr, "%s:%d: %s\n", __FILE__, line, text);
  exit(1);
}

static void expect_error(lissom_error* error, const char* words, int line) {
  const char* message = error ? lissom_error_message(error) : "no error";
  expect(words ? error && strstr(message, words) : !error, message, line);
  lissom_error_free(error);
}
